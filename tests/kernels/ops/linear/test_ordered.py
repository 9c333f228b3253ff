import numpy as np
import pytest

from oneop.kernels.ops.linear import ordered

SIZES = [1, 2, 3, 17, 140]


@pytest.mark.parametrize("fuses", [False, True], ids=["as found", "without einsum"])
@pytest.mark.parametrize("batch", [(), (2, 3)], ids=str)
@pytest.mark.parametrize("depth", [1, 2, 50, 600])
def test_every_shape_adds_its_terms_in_order(depth, batch, fuses, monkeypatch):
    if fuses:
        monkeypatch.setattr(ordered, "_einsum_fuses", lambda: True)
    rng = np.random.default_rng(depth)
    for rows in SIZES:
        for columns in SIZES[: 4 if batch else 5]:
            a = rng.normal(size=(*batch, depth, rows)).astype(np.float32).mT
            b = rng.normal(size=(*batch[1:], depth, columns)).astype(np.float32)
            out, expected = np.zeros((2, *batch, rows, columns), np.float32)
            for k in range(depth):
                expected += a[..., k, None] * b[..., None, k, :]
            out.fill(np.nan)
            ordered.matmul_in_order(a, b, out)
            np.testing.assert_array_equal(out, expected)

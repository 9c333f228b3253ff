import numpy as np
import pytest

from oneop.kernels.jit.codegen.language import Memory
from oneop.kernels.jit.expressions.stages import Site
from oneop.kernels.jit.numerics.requantize import requantize
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.numerics.activation import Bounds
from oneop.kernels.numerics.fixed_point import Rescale, Rule

MULTIPLIERS = {
    "ties": [0.25, 0.125, 0.375, 2.0**-7, 3 * 2.0**-9],
    "small": [0.4999, 0.0123, 1e-5, 1e-9, 0.0],
    "large": [0.5, 0.75, 1.0, 37.3, 0.001],
    "huge": [3e4, 1.5e9, 3e9, 1e100, 0.01],
    "one": 0.046875,
}


def finish_rows(work, sums, stages, out):
    rows, channels = out.shape
    for (row,) in work.items(rows):
        Site(out.shape, row, 0, channels).finish(sums.at(row).load(channels), stages, out)


@pytest.mark.parametrize("rule", Rule)
@pytest.mark.parametrize("multipliers", MULTIPLIERS)
@pytest.mark.parametrize(
    ("dtype", "zero_point", "bounds"),
    [("int8", 3, (-128, 127)), ("uint8", 100, (100, 200)), ("int16", 0, (-32768, 32767))],
)
def test_equals_the_reference_rescale(rule, multipliers, dtype, zero_point, bounds):
    rescale, wide = (
        Rescale.of(rule, MULTIPLIERS[multipliers]),
        np.random.default_rng(0).integers(-(2**31), 2**31, 999),
    )
    column = np.concatenate([np.arange(-2000, 2000), wide, wide >> 12, [-(2**31), 2**31 - 1]])
    sums = np.repeat(column[:, None], 5, axis=1)
    out = np.empty(sums.shape, dtype)
    stages = requantize(rescale, zero_point, Bounds(*bounds), out.dtype)
    Native(finish_rows, Memory(sums.astype(np.int32)), stages, Memory(out), items=len(out))()
    np.testing.assert_array_equal(out, np.clip(rescale(sums) + zero_point, *bounds))

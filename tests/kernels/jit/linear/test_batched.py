import numpy as np
import pytest

from oneop import SingleOpModel, i8, i16
from oneop.kernels.jit.linear.batched import Reading, batched_product
from oneop.kernels.machine.limits import Budget, Limits
from oneop.kernels.machine.scratch import Workspace
from oneop.kernels.ops.linear.plans import UNBOUNDED, FloatSum


def multiplied(x, y, exact, vary=False):
    """The product, and its kernel."""
    out = np.full((x @ y).shape, np.nan, np.float32)
    with Workspace(Budget(Limits())).binding(0, shapes_vary=vary):
        (step,) = batched_product(FloatSum(UNBOUNDED, exact), x, y, out, [])
    step()
    return out, step.source


def in_order(x, y):
    return sum(x[..., k, None] * y[..., k, None, :] for k in range(x.shape[-1]))


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize(
    ("rows", "keys", "exact", "reading"),
    [
        (1, True, False, Reading.DOTS),
        (1, True, True, Reading.PACKED),
        (1, False, True, Reading.IN_PLACE),
        (37, False, True, Reading.PACKED),
    ],
)
def test_attention_reads_a_cache_whose_heads_are_shared(each_isa, rows, keys, exact, reading):
    cache = normal(83, 2, 22).transpose(1, 0, 2)[:, None]  # two heads, each of which serves three
    y = np.broadcast_to(cache.mT if keys else cache, (2, 3, 22, 83) if keys else (2, 3, 83, 22))
    x = normal(rows, 2, 3, y.shape[2]).transpose(1, 2, 0, 3)
    out, source = multiplied(x, y, exact)
    np.testing.assert_allclose(out, in_order(x, y), rtol=0, atol=0 if exact else 1e-5)
    product = source.arguments[0]
    assert (product.reading, product.row_count) == (reading, 3 * rows)


def test_a_new_length_needs_no_new_code():
    descriptions = set()
    for length in 17, 37, 64, 131:
        queries, keys = (normal(length + k, 2, 24)[k:].transpose(1, 0, 2) for k in range(2))
        scores, first = multiplied(queries, keys.mT, exact=True, vary=True)
        out, second = multiplied(scores, keys, exact=True, vary=True)
        np.testing.assert_array_equal(out, in_order(in_order(queries, keys.mT), keys))
        descriptions.add((first.description, second.description))
    assert len(descriptions) == 1


@pytest.mark.parametrize("columns", [1, 3, 19])
def test_no_axis_need_be_contiguous(columns):
    x, y = normal(3, 1, 10, 14)[..., ::-2, ::2], normal(2, 14, 2 * columns)[:, ::2, ::-2]
    np.testing.assert_array_equal(multiplied(x, y, exact=True)[0], in_order(x, y))


@pytest.mark.parametrize("adj_y", [False, True])
@pytest.mark.parametrize("t", [i8.range(-3, 5), i16.quantized(2**-13)], ids=["int8", "int16"])
def test_integers(each_isa, t, adj_y):
    y = t[(2, 21, 43) if adj_y else (2, 43, 21)]
    compiled, plain = (
        SingleOpModel(
            "BATCH_MATMUL",
            t[2, 7, 43],
            y,
            adj_y=adj_y,
            output=i8.range(-99, 150) if t.type == i8.type else i16.quantized(2**-8),
            target=target,
        )
        for target in ("jit", "reference")
    )
    limits, rng = np.iinfo(t.dtype), np.random.default_rng(0)
    inputs = [rng.integers(limits.min, limits.max, s, t.dtype, endpoint=True) for s in ((2, 7, 43), y.shape)]
    np.testing.assert_array_equal(compiled.interpreter.run(*inputs), plain.interpreter.run(*inputs))
    assert compiled.interpreter._main.tasks[0].kernel.target == "jit"

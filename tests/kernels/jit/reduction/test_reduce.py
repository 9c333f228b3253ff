from functools import partial

import numpy as np
import pytest
from fences import assert_jit_like_reference
from small_graphs import graph_of

from oneop import Interpreter, SingleOpModel, boolean, f32, i32


@pytest.mark.parametrize("op", ["SUM", "MEAN", "REDUCE_MAX"])
@pytest.mark.parametrize(("floats", "tolerance"), [("exact", 0), ("fast", 1e-5)])
@pytest.mark.parametrize("shape", [(1, 70), (8, 3), (13, 41), (2, 9, 35)], ids=str)
def test_rows_and_columns_with_tails(op, floats, tolerance, shape):
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    build = partial(SingleOpModel, op, f32[shape], [1], floats=floats)
    assert assert_jit_like_reference(build, [x], tolerance) == "jit"


@pytest.mark.parametrize(
    ("op", "t"), [("MEAN", f32), ("SUM", i32), ("REDUCE_ALL", boolean), ("REDUCE_ANY", boolean)]
)
@pytest.mark.parametrize("axes", [[0, 2], [1, 3]], ids=str)
def test_axes_that_are_not_neighbours(op, t, axes):
    x = np.random.default_rng(0).normal(0, 9, (2, 3, 2, 5)).astype(np.float32)
    x = x > (9 if op == "REDUCE_ANY" else -9) if t is boolean else x.astype(t.dtype)
    assert assert_jit_like_reference(partial(SingleOpModel, op, t[x.shape], axes), [x]) == "jit"


def test_l2_normalization_has_the_reference_bits():
    x = np.random.default_rng(0).normal(size=(9, 37)).astype(np.float32)
    x[1] = 0
    build = partial(SingleOpModel, "L2_NORMALIZATION", f32[x.shape], floats="exact")
    assert assert_jit_like_reference(build, [x], 0) == "jit"


@pytest.mark.parametrize(("groups", "channels"), [(2, 3), (8, 4), (20, 10)])
def test_group_norm_with_the_channels_last_sums_in_the_order_of_the_file(groups, channels):
    x = np.random.default_rng(0).normal(size=(2, 37, groups * channels)).astype(np.float32)

    def means(graph, x):
        grouped = graph.op("RESHAPE", graph.op("TRANSPOSE", x, [0, 2, 1]), [2, groups, channels, 37])
        return graph.op("MEAN", graph.op("SQUARE", grouped), [2, 3])

    (got,) = Interpreter(graph_of(means, x=f32[x.shape]).build(), target="jit").run(x)
    sums = np.add.accumulate(np.square(x).mT.reshape(2, groups, -1), -1)[..., -1]
    np.testing.assert_array_equal(got, sums / np.float32(37 * channels))


@pytest.mark.parametrize("length", [1, 15, 16, 17, 100, 1000])
def test_a_whole_sum_of_negative_zeros_is_negative_at_any_length(length):
    total = SingleOpModel("SUM", f32[1, -1], [0, 1], target="jit")(np.full((1, length), -0.0))
    assert np.signbit(total).all()

import numpy as np
import pytest

from oneop import PrepareError, f32, i8, i32, near


def test_adjoints_and_broadcasting(model):
    product = model("BATCH_MATMUL", f32[2, 2, 1], f32[1, 2], adj_x=True, adj_y=True)
    assert product([1, 2, 3, 4], [1, 10]) == np.array([[[21]], [[43]]])


def test_rank_64(model):
    assert model("BATCH_MATMUL", f32[(1,) * 63 + (2,)], f32[2, 1])([1, 2], [3, 4]) == [11]


def test_no_depth_gives_zeros(model):
    assert model("BATCH_MATMUL", f32[2, 0], f32[0, 1])([], []) == [0, 0]


def test_infinity_is_not_clamped(model):
    assert model("BATCH_MATMUL", f32[1, 1], f32[1, 1])([1e30], [1e30]) == [np.inf]


def test_an_int32_output_ignores_zero_points(model):
    q = i8.quantized(0.5, 9)
    assert model("BATCH_MATMUL", q[1, 2], q[2, 1], output=i32)(np.int8([1, 2]), np.int8([100, 100])) == [300]


def test_each_row_of_each_batch_has_its_own_scale(model):
    product = model("BATCH_MATMUL", f32[2, 2, 1, 1], i8.quantized(1).constant([[1]]))
    assert product([1, 10, 100, 1000]) == near([1, 10, 100, 1000])


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (f32[2], f32[2, 2], "rank 2"),
        (f32[2, 3], f32[2, 3], "rows of 3"),
        (f32[2, 1, 1], f32[3, 1, 1], "broadcast"),
        (f32[1, 1], i32[1, 1], "must be FLOAT32 or INT8"),
    ],
)
def test_refusals(model, x, y, message):
    with pytest.raises(PrepareError, match=message):
        model("BATCH_MATMUL", x, y)

import numpy as np
import pytest
from oracle import assert_like_litert

from oneop import (
    InvokeError,
    PrepareError,
    bf16,
    boolean,
    f16,
    f32,
    f64,
    i8,
    i32,
    i64,
    near,
)

LARGEST = np.finfo(np.float32).max


@pytest.mark.parametrize("t", [f32, f16, bf16, f64, i32, i64])
@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("SUM", [6, 3]),
        ("MEAN", [2, 1]),
        ("REDUCE_PROD", [6, -40]),
        ("REDUCE_MAX", [3, 5]),
        ("REDUCE_MIN", [1, -4]),
    ],
)
def test_rows(model, t, op, expected):
    assert model(op, t[2, 3], [1])([1, 2, 3, -4, 5, 2]) == expected


def test_any_and_all(model):
    flags = [True, False, False, True, True, False]
    assert model("REDUCE_ANY", boolean[2, 3], [0])(flags) == [True, True, False]
    assert model("REDUCE_ALL", boolean[2, 3], [0])(flags) == [True, False, False]


def test_axes_may_repeat_count_backwards_or_be_absent(model):
    y = model("SUM", f32[2, 2, 2], [-1, 0, 2], keep_dims=True)(range(8))
    assert y == [10, 18]
    assert y.shape == (1, 2, 1)
    assert model("SUM", f32[2], [])([1, 2]) == [1, 2]
    assert model("MEAN", f32[()], [3])(5) == [5]


def test_axes_given_at_run_time(model):
    total = model("SUM", f32[2, 2], i32[1])
    assert total([1, 2, 3, 4], [0]) == [4, 6]
    assert total([1, 2, 3, 4], [1]) == [3, 7]
    with pytest.raises(InvokeError, match=r"axis 2 is outside -2\.\.1"):
        total([1, 2, 3, 4], [2])


def test_rank_64(model):
    assert model("MEAN", f32[2, *[1] * 62, 2], [0, 5])([1, 2, 3, 6]) == [2, 4]


def test_an_integer_mean_rounds_towards_zero_and_does_not_overflow(model):
    assert model("MEAN", i32[3, 2], [1])([1, 2, -1, -2, 2**31 - 1, 2**31 - 1]) == [1, -1, 2**31 - 1]


def test_an_integer_sum_wraps(model):
    assert model("SUM", i32[2], [0])([2**31 - 1, 1]) == [-(2**31)]


def test_half_floats_accumulate_in_float32(model):
    assert model("SUM", f16[4000, 2], [0])([1] * 8000) == [4000, 4000]


@pytest.mark.parametrize("rounding", ["litert", "tflm", "single", "float64", "float32"])
def test_a_quantized_mean_rescales(model, rounding):
    mean = model("MEAN", i8.quantized(0.5, 3)[2, 3], [1], output=i8.quantized(0.25, -5), rounding=rounding)
    assert mean([1, 2, 4.5, 60, 60, 60]).raw == [5, 127]


def test_a_quantized_sum_and_product(model):
    q = i8.quantized(0.5, -3)
    assert model("SUM", q[2, 2], [1], output=i8.quantized(1, 10))([1.5, 2.5, -8, 1]).raw == [14, 3]
    assert model("REDUCE_PROD", q[2, 2], [1], output=i8.quantized(0.25))([1.5, 2, -3, 0]) == [3, 0]


@pytest.mark.parametrize(
    ("op", "t", "expected"),
    [
        ("SUM", f32, 0),
        ("MEAN", f32, np.nan),
        ("MEAN", i32, 0),
        ("REDUCE_PROD", f32, 1),
        ("REDUCE_PROD", i8.quantized(0.25, 3), 1),
        ("REDUCE_MAX", f32, -LARGEST),
        ("REDUCE_MIN", i32, 2**31 - 1),
        ("REDUCE_ALL", boolean, True),
    ],
)
def test_an_empty_axis(model, op, t, expected):
    assert model(op, t[0, 2], [0], output=t)([]) == near([expected] * 2, 0, nan_ok=True)


@pytest.mark.parametrize("op", ["REDUCE_MAX", "REDUCE_MIN"])
@pytest.mark.parametrize("values", [[np.nan, 1], [1, np.nan], [np.inf] * 2, [-np.inf] * 2])
@pytest.mark.parametrize("axes", [[1], [0, 1]])
def test_extremes_of_nan_and_infinity(model, op, values, axes):
    assert_like_litert(model(op, f32[1, 2], axes), values)


def test_refusals(model):
    with pytest.raises(PrepareError, match="must be quantized alike"):
        model("REDUCE_MAX", i8.quantized(1)[2], [0], output=i8.quantized(2))
    with pytest.raises(PrepareError, match="must be INT32"):
        model("SUM", f32[2], [0.0])
    with pytest.raises(PrepareError, match="does not take"):
        model("REDUCE_ANY", f32[2], [0])

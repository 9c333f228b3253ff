import numpy as np
import pytest

from oneop import (
    InvokeError,
    PrepareError,
    f16,
    f32,
    i8,
    i16,
    i32,
    near,
    u8,
)

RESIZES = ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"]


@pytest.mark.parametrize("t", [f32, f16, i8.quantized(1), u8.quantized(1), i16.quantized(1)])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 6, 12, 12]),
        ({"align_corners": True}, [0, 4, 8, 12]),
        ({"half_pixel_centers": True}, [0, 3, 9, 12]),
    ],
)
def test_bilinear(model, t, options, expected):
    assert model("RESIZE_BILINEAR", t[1, 1, 2, 1], [1, 4], **options)([0, 12]) == near(expected, 0.01)
    assert model("RESIZE_BILINEAR", t[1, 2, 1, 1], [4, 1], **options)([0, 12]) == near(expected, 0.01)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [1, 3]), ({"align_corners": True}, [1, 5]), ({"half_pixel_centers": True}, [2, 4])],
)
def test_nearest(model, options, expected):
    assert (
        model("RESIZE_NEAREST_NEIGHBOR", i32[1, 1, 5, 1], [2, 2], **options)([1, 2, 3, 4, 5]) == expected * 2
    )


def test_bilinear_ties_go_away_from_the_code_zero(model):
    resize = model("RESIZE_BILINEAR", i8.quantized(1)[1, 1, 2, 2], [1, 3], align_corners=True)
    assert resize([1, -1, 2, -2]).raw == [1, -1, 2, -2, 2, -2]


def test_a_coarse_fixed_point_step_stops_at_the_last_pixel(model):
    y = model("RESIZE_BILINEAR", i8.quantized(1)[1, 2, 1, 1], [4000, 1])([0, 9])
    assert np.asarray(y).ravel()[1024:].tolist() == [9] * 2976


@pytest.mark.parametrize("op", RESIZES)
def test_a_size_given_at_run_time(model, op):
    resize = model(op, f32[1, 1, 1, 2], i32[2])
    assert resize([1, 2], [2, 1]) == [1, 2, 1, 2]
    assert resize([1, 2], [1, 3]).shape == (1, 1, 3, 2)
    with pytest.raises(InvokeError, match=r"must be [01] or more; got \[-1, 3\]"):
        resize([1, 2], [-1, 3])


@pytest.mark.parametrize("op", RESIZES)
@pytest.mark.parametrize(
    ("x", "size", "message"),
    [
        (f32[2, 2, 1], [4, 4], "rank 4"),
        (f32[1, 2, 2, 1], [4], r"shape \[2\]"),
        (f32[1, 0, 2, 1], [4, 4], "no pixels"),
        (u8[1, 2, 2, 1], [1, 2**31 - 1], "max_bytes"),
    ],
)
def test_refusals(model, op, x, size, message):
    with pytest.raises(PrepareError, match=message):
        model(op, x, size)


@pytest.mark.parametrize("op", RESIZES)
def test_a_long_row_becomes_a_long_column(model, op):
    length = 100_000
    assert model(op, f32[1, 1, length, 1], [length, 1])(np.arange(length) + 5) == near([5] * length)


def test_bilinear_takes_one_alignment(model):
    with pytest.raises(PrepareError, match="cannot both be set"):
        model("RESIZE_BILINEAR", f32[1, 2, 2, 1], [4, 4], align_corners=True, half_pixel_centers=True)


@pytest.mark.parametrize("height", [0, 1])
def test_only_nearest_may_give_no_pixels(model, height):
    x = f32[1, height, 2, 1]
    assert model("RESIZE_NEAREST_NEIGHBOR", x, [0, 3])(np.ones(x.shape)).shape == (1, 0, 3, 1)
    with pytest.raises(PrepareError, match="must be 1 or more"):
        model("RESIZE_BILINEAR", x, [0, 3])

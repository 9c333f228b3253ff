import struct

import pytest

from oneop import InvokeError, PrepareError, f32, i8, i32

ROW = f32[1, 1, 3, 1].constant([1, 10, 100])


@pytest.mark.parametrize(
    ("padding", "expected"), [("VALID", [1, 10, 102, 20, 200]), ("SAME", [1, 10, 102, 20])]
)
def test_windows_overlap(model, padding, expected):
    spread = model(
        "TRANSPOSE_CONV", [1, 1, len(expected), 1], ROW, f32[1, 1, 2, 1], stride=2, padding=padding
    )
    assert spread([1, 2]) == expected


def test_pixels_that_no_window_reaches_hold_the_bias(model):
    q = i8.quantized(1, 5)
    weights = i8.quantized(1)[1, 1, 1, 1].constant([3])
    spread = model(
        "TRANSPOSE_CONV", [1, 1, 4, 1], weights, q[1, 1, 2, 1], i32.constant([7]), stride=2, output=q
    )
    assert spread([1, 2]) == [10, 7, 13, 7]


def test_the_shape_may_be_an_input(model):
    spread = model("TRANSPOSE_CONV", i32[4], ROW, f32[1, 1, 2, 1], stride=2)
    assert spread([1, 1, 3, 1], [1, 2]) == [10, 102, 20]
    with pytest.raises(InvokeError, match=r"goes with an input of size \[1, 5\]"):
        spread([1, 1, 9, 1], [1, 2])


def test_three_dimensions_with_dilation(model):
    weights = f32[2, 1, 1, 1, 1].constant([1, 10])
    spread = model(
        "CONV_3D_TRANSPOSE", [1, 4, 1, 1, 1], weights, f32[1, 2, 1, 1, 1], dilation=2, padding="VALID"
    )
    assert spread([1, 2]) == [1, 2, 10, 20]


def mediapipe(model, options):
    return model(
        "Convolution2DTransposeBias", f32[1, 1, 2, 1], ROW, f32.constant([0.5]), custom_options=options
    )


@pytest.mark.parametrize(
    ("padding", "expected"), [(1, [1.5, 10.5, 102.5, 20.5]), (2, [1.5, 10.5, 102.5, 20.5, 200.5])]
)
def test_mediapipe(model, padding, expected):
    assert mediapipe(model, struct.pack("<3i", padding, 2, 1))([1, 2]) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (b"", "three int32s"),
        (struct.pack("<3i", 7, 1, 1), "padding"),
        (struct.pack("<3i", 1, 0, 1), "strides"),
    ],
)
def test_mediapipe_refusals(model, options, message):
    with pytest.raises(PrepareError, match=message):
        mediapipe(model, options)


@pytest.mark.parametrize(
    ("shape", "message"), [([2, 1, 2, 1], "the batch"), ([1, 1, -2, 1], "sizes are"), ([1, 2], "shape")]
)
def test_a_wrong_output_shape(model, shape, message):
    with pytest.raises(PrepareError, match=message):
        model("TRANSPOSE_CONV", shape, ROW, f32[1, 1, 2, 1])

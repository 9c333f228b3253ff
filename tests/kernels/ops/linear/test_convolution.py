import numpy as np
import pytest
from oracle import assert_like_litert

from oneop import PrepareError, bf16, f16, f32, f64, i8, i16, u8

Q = i8.quantized(1)


def codes(*shape):
    return np.random.default_rng(0).integers(-127, 128, shape).astype(np.int8)


@pytest.mark.parametrize("t", [f32, f16, bf16, f64])
def test_floats(model, t):
    conv = model(
        "CONV_2D", t[1, 2, 2, 1], t[1, 2, 2, 1].constant([1, 2, 3, 4]), t.constant([-10]), activation="RELU"
    )
    assert conv([1, 2, 3, 4]) == [20, 4, 1, 0]


def test_groups(model):
    assert model("CONV_2D", f32[1, 1, 1, 4], f32[2, 1, 1, 2])([1, 2, 3, 4], [1, 10, 100, 1000]) == [21, 4300]


def test_depth_multiplier(model):
    depthwise = model("DEPTHWISE_CONV_2D", f32[1, 1, 1, 2], f32[1, 1, 1, 4].constant([1, 2, 3, 4]))
    assert depthwise([1, 10]) == [1, 2, 30, 40]


def test_three_dimensions(model):
    conv = model("CONV_3D", f32[1, 3, 1, 1, 1], f32[2, 1, 1, 1, 2].constant([1, 2, 10, 20]), padding="VALID")
    assert conv([1, 2, 3]) == [21, 42, 32, 64]


def test_padding_is_the_zero_point(model):
    q = u8.quantized(1, 100)
    assert model("CONV_2D", q[1, 1, 2, 1], q[1, 1, 3, 1].constant([1, 2, 3]), output=q)([1, 10]) == [32, 21]


@pytest.mark.parametrize(("rounding", "expected"), [("litert", [1, -1]), ("single", [0, 0])])
def test_rounding(model, rounding, expected):
    conv = model(
        "CONV_2D", Q[1, 1, 2, 1], Q[1, 1, 1, 1].constant([1]), output=i8.quantized(4), rounding=rounding
    )
    assert conv([1, -2]).raw == expected


def test_sums_past_float32_are_exact(model):
    weights, bias = Q[1, 1, 1, 2001].constant([127] * 2001), np.int32([-127 * 127 * 2001])
    assert model("CONV_2D", Q[1, 1, 1, 2001], weights, bias)([127] * 2001) == [0]


@pytest.mark.parametrize("op", ["CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize("t", [f32, Q])
def test_huge_dilations_and_strides_need_no_memory(model, op, t):
    conv = model(
        op, t[1, 2, 2, 1], t[1, 3, 3, 1].constant(range(9)), dilation=2**29, stride=(1, 2**31 - 1), output=t
    )
    assert conv([1, 2, 3, 4]) == [8, 16]


@pytest.mark.parametrize(("op", "shape"), [("CONV_2D", (10, 3, 3, 8)), ("DEPTHWISE_CONV_2D", (1, 3, 3, 32))])
def test_an_image_larger_than_the_cache(model, op, shape):
    weights = i8.quantized(0.01).constant(codes(*shape))
    conv = model(op, i8.quantized(0.1, 7)[2, 41, 47, 16], weights, output=i8.quantized(0.37, -5))
    assert_like_litert(conv, codes(2, 41, 47, 16))


def test_an_empty_batch(model):
    assert model("CONV_2D", f32[0, 2, 2, 1], f32[3, 1, 1, 1])([], [1, 2, 3]).shape == (0, 2, 2, 3)


@pytest.mark.parametrize(
    ("op", "operands", "message"),
    [
        ("CONV_2D", (f32[2, 2, 1], f32[1, 1, 1, 1]), "rank 4"),
        ("CONV_2D", (f32[1, 2, 2, 3], f32[1, 1, 1, 2]), "whole groups"),
        ("CONV_2D", (f32[1, 2, 2, 1], f32[1, 1, 1, 2]), "whole groups"),
        ("CONV_2D", (f32[1, 2, 2, 1], f32[1, 0, 1, 1]), "empty"),
        ("CONV_2D", (f32[1, 2, 2, 1], f32[2, 1, 1, 1], f32[3]), "each of 2 channels"),
        ("CONV_2D", (Q[1, 2, 2, 1], i8.quantized(1, 3)[1, 1, 1, 1]), "zero point 0"),
        ("CONV_2D", (i16.quantized(1, 3)[1, 2, 2, 1], Q[1, 1, 1, 1]), "zero point 0"),
        ("CONV_2D", (Q[1, 2, 2, 1], f32[1, 1, 1, 1]), "must be INT8"),
        ("CONV_2D", (i8[1, 2, 2, 1], Q[1, 1, 1, 1]), "must be quantized"),
        ("DEPTHWISE_CONV_2D", (f32[1, 2, 2, 2], f32[1, 1, 1, 3]), "a multiple"),
        ("CONV_3D", (f32[1, 1, 1, 1, 2], f32[1, 1, 1, 3, 1]), "axis 3"),
    ],
)
def test_refusals(op, operands, message, model):
    with pytest.raises(PrepareError, match=message):
        model(op, *operands)

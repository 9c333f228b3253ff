import math
from functools import partial

import numpy as np
import pytest
from oracle import assert_like_litert

from oneop import InvokeError, PrepareError, bf16, c64, f16, f32, i8, i16, i32, near, u8

FLOATS = pytest.mark.parametrize("t", [f32, f16, bf16], ids=str)
CODES = pytest.mark.parametrize("t", [u8, i8, i16], ids=str)
SIX = pytest.mark.parametrize("shape", [(6,), (2, 3), (2, 1, 3), (1, 3, 1, 2)], ids=str)
EIGHT = pytest.mark.parametrize("shape", [(8,), (2, 4), (2, 1, 4), (1, 4, 1, 2), (1, 2, 1, 2, 2)], ids=str)
LARGEST = float(np.finfo(np.float32).max)


@FLOATS
@pytest.mark.parametrize("in_place", [None, 0, 1])
def test_div(model, t, in_place):
    div = model("DIV", t[1, 2, 2, 1], t[1, 2, 2, 1], in_place=in_place)
    assert div([-0.2, 0.2, -1.2, 0.8], [0.5, 0.2, -1.5, 0.5]) == near([-0.4, 1, 0.8, 1.6])


@FLOATS
@pytest.mark.parametrize("position", [0, 1])
def test_div_in_place_writes_over_its_operand(model, t, position):
    div = model("DIV", t[2], t[2], in_place=position)
    assert div([3, -1], [2, 4]) == [1.5, -0.25]
    it = div.interpreter
    operand, result = it.get_input_details()[position], it.get_output_details()[0]
    assert np.shares_memory(it.tensor(operand["index"])(), it.tensor(result["index"])())


@FLOATS
def test_div_clamps_to_its_activation(model, t):
    div = model("DIV", t[4], t[4], activation="RELU_N1_TO_1")
    assert div([-3, 2, 1, 5], [2, 2, -4, 0.5]) == [-1, 1, -0.25, 1]


@FLOATS
@SIX
def test_div_keeps_the_shape(model, t, shape):
    y = model("DIV", t[shape], t[shape])([-5, 3, 1, 7, 1.5, -9], [0.25, 3, 2, 4, -1.5, -0.5])
    assert y == [-20, 1, 0.5, 1.75, -1, 18]
    assert y.shape == shape


@FLOATS
@EIGHT
def test_div_by_a_scalar(model, t, shape):
    y = model("DIV", t[shape], t[()])([-1, 1, 0.1, 0.3, 2, -0.7, 0, 9], 0.2)
    assert y == near([-5, 5, 0.5, 1.5, 10, -3.5, 0, 45])
    assert y.shape == shape


@FLOATS
def test_div_broadcasts_in_six_dimensions(model, t):
    y = model("DIV", t[1, 2, 1, 1, 2, 2], t[1, 1, 2])([4, 5, 8, 10, 12, 15, 16, 20], [4, -5])
    assert y == [1, -1, 2, -2, 3, -3, 4, -4]
    assert y.shape == (1, 2, 1, 1, 2, 2)


@SIX
def test_integer_div_rounds_toward_zero(model, shape):
    div = model("DIV", i32[shape], i32[shape])
    assert div([-7, 7, -2, 9, 12, -20], [2, -2, 5, 5, -12, -1]) == [-3, -3, 0, 1, -1, 20]


def test_integer_div_clamps_to_its_activation(model):
    div = model("DIV", i32[4], i32[4], activation="RELU_N1_TO_1")
    assert div([-9, 4, -3, 50], [2, 4, -7, 5]) == [-1, 1, 0, 1]


@EIGHT
def test_integer_div_by_a_scalar(model, shape):
    assert model("DIV", i32[shape], i32[()])([-22, 22, 3, 4, -3, -4, 0, 99], 4) == [-5, 5, 0, 1, 0, -1, 0, 24]


@CODES
@SIX
def test_quantized_div(model, t, shape):
    q = t.range(-3, 3)[shape]
    y = model("DIV", q, q, output=q)([-2.4, 0.6, 1.8, 3, 0.4, -2], [1.2, 1.2, 0.9, 2, -1.6, -2])
    assert y == near([-2, 0.5, 2, 1.5, -0.25, 1], atol=0.05)


@CODES
def test_quantized_div_clamps_to_its_activation(model, t):
    q = t.range(-2, 2)[4]
    y = model("DIV", q, q, activation="RELU_N1_TO_1")([-1.5, 0.5, 1.8, 0.9], [1, 1, 1.2, -1.2])
    assert y == near([-1, 0.5, 1, -0.75], atol=0.03)


@CODES
@EIGHT
def test_quantized_div_by_a_scalar(model, t, shape):
    q = t.range(-3, 3)
    y = model("DIV", q[shape], q[()], output=q)([-2, 0.2, 0.8, 1, -0.4, 1.2, -1.6, 2.2], 0.8)
    assert y == near([-2.5, 0.25, 1, 1.25, -0.5, 1.5, -2, 2.75], atol=0.05)


def test_zero_divisor(model):
    q = i8.range(-1, 1)
    div = model("DIV", q[1, 1], i8.range(0, 2)[1, 1], output=q, activation="NONE")
    with pytest.raises(InvokeError, match="zero"):
        div([1.0], [0.0])
    assert div([1.0], np.int8([[0]])) == near([1.0], steps=2)  # the code 0 is a real 1


def test_integer_zero_divisor_is_located(model):
    with pytest.raises(InvokeError, match=r"division by zero.*index \[1, 0\]"):
        model("DIV", i32[2, 2], i32[2, 2])([1, 2, 3, 4], [1, 2, 0, 4])


def test_a_quantized_quotient_below_half_a_step_is_zero(model):
    q = i8.quantized(1)[3]
    assert model("DIV", q, q)([0, 5, -16], [9, 71, 64]).raw == [0, 0, 0]


def test_float_results_stay_finite(model):
    y = model("DIV", f32[3], f32[3])([1, -1, 0], [0, 0, 0])
    assert y == near([LARGEST, -LARGEST, math.nan], nan_ok=True)
    assert model("ADD", f32[1], f32[1])([LARGEST], [LARGEST]) == [LARGEST]


@pytest.mark.parametrize(
    ("op", "expected"), [("ADD", [4, 0, 6, 3]), ("SUB", [0, 3, 2, 6]), ("MUL", [3, 0, 6, 0])]
)
@pytest.mark.parametrize("t", [f32, f16, i32, i8.quantized(0.5, -3), i16.quantized(0.1)], ids=str)
def test_both_operands_broadcast(model, op, expected, t):
    assert model(op, t[2, 1], t[2], activation="RELU6")([1, 5], [3, -2]) == near(expected)


@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL"])
@pytest.mark.parametrize("t", [i8, u8], ids=str)
def test_every_pair_of_codes_equals_litert(model, op, t):
    codes = np.arange(256).astype(t.dtype)
    both = model(op, t.quantized(0.03, 7)[256, 1], t.quantized(0.05, 90)[256], output=t.quantized(0.06, 100))
    assert_like_litert(both, codes, codes)


def test_power_of_two_scales_only_shift(model):
    coarse, fine = i16.quantized(1)[3], i16.quantized(0.5)[3]
    codes = np.int16([1, -1, 32767]), np.int16([-1, 1, 9])
    add = partial(model, "ADD", coarse, fine, output=coarse)
    assert add()(*codes).raw == [0, 0, 32767]  # the half is rounded before the sum
    assert add(pot_scale_int16=False)(*codes).raw == [1, -1, 32767]
    assert add(rounding="tflm")(*codes).raw == [1, -1, 32767]


def test_an_output_scale_finer_than_the_terms_keeps_the_small_term(model):
    coarse, fine = i8.quantized(1)[3], i8.quantized(1e-9)[3]
    codes = np.int8([0, 1, -1]), np.int8([7, 7, 7])
    assert model("ADD", coarse, fine, output=fine)(*codes).raw == [7, 127, -128]
    assert model("SUB", coarse, fine, output=fine)(*codes).raw == [-7, 127, -128]


def test_integers_wrap(model):
    assert model("ADD", i32[1], i32[1])([2**31 - 1], [1]) == [-(2**31)]
    assert model("FLOOR_DIV", i8[1], i8[1])([-128], [-1]) == [-128]
    assert model("DIV", i32[1], i32[1])([-(2**31)], [-1]) == [-(2**31)]


def test_complex_product(model):
    assert model("MUL", c64[1], c64[1])([1 + 2j], [3 - 1j]) == [5 + 5j]


@pytest.mark.parametrize("t", [f32, i32, i8.quantized(1)], ids=str)
@pytest.mark.parametrize("shape", [(), (0, 3), (1,) * 64], ids=["scalar", "empty", "rank 64"])
def test_unusual_shapes(model, t, shape):
    count = math.prod(shape)
    y = model("SUB", t[shape], t[()], output=t)([5] * count, 2)
    assert y == [3] * count
    assert y.shape == shape


@pytest.mark.parametrize(
    ("operands", "options", "message"),
    [
        ((f32[2], f32[3]), {}, "do not broadcast"),
        ((f32[2], i32[2]), {}, "same type"),
        ((i8.quantized(1)[2], i8[2]), {}, "must be quantized"),
        ((i16.quantized(1, 9)[2],) * 2, {}, "zero point 0; it has 9"),
        ((c64[2], c64[2]), {"activation": "RELU"}, "cannot take the activation"),
    ],
)
def test_refusals(model, operands, options, message):
    with pytest.raises(PrepareError, match=message):
        model("MUL", *operands, **options)

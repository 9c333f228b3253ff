import math

import pytest

from oneop import PrepareError, f16, f32, i8, i16, near

X = [-4, -1, 0, 0.5, 2, 7]
TYPES = pytest.mark.parametrize("t", [f32, f16, i8.quantized(1 / 16, -10)], ids=str)


@TYPES
@pytest.mark.parametrize(
    ("op", "options", "expected"),
    [
        ("RELU", {}, [0, 0, 0, 0.5, 2, 7]),
        ("RELU6", {}, [0, 0, 0, 0.5, 2, 6]),
        ("RELU_N1_TO_1", {}, [-1, -1, 0, 0.5, 1, 1]),
        ("RELU_0_TO_1", {}, [0, 0, 0, 0.5, 1, 1]),
        ("LEAKY_RELU", {"alpha": 0.25}, [-1, -0.25, 0, 0.5, 2, 7]),
        ("ELU", {}, [math.exp(-4) - 1, math.exp(-1) - 1, 0, 0.5, 2, 7]),
        ("HARD_SWISH", {}, [0, -1 / 3, 0, 7 / 24, 5 / 3, 7]),
        ("GELU", {}, [x * (1 + math.erf(x / math.sqrt(2))) / 2 for x in X]),
        ("GELU", {"approximate": True}, [-7.0246e-5, -0.158808, 0, 0.345714, 1.954598, 7]),
    ],
)
def test_values(model, op, options, expected, t):
    assert model(op, t[6], **options)(X) == near(expected)


def test_relu_passes_infinity_and_nan(model):
    assert model("RELU", f32[2])([math.inf, math.nan]) == near([math.inf, math.nan], nan_ok=True)


@TYPES
def test_prelu_has_a_slope_for_each_channel(model, t):
    prelu = model("PRELU", t[2, 2], t[2].constant([0.5, -2]), output=t)
    assert prelu([-3, -1, 3, 1]) == [-1.5, 2, 3, 1]


def test_16_bit_prelu_takes_8_bit_slopes(model):
    assert model("PRELU", i16.quantized(0.01)[2], i8.quantized(0.25)[1])([-2, 2], [0.75]) == near([-1.5, 2])


def test_refusals(model):
    with pytest.raises(PrepareError, match="must broadcast to the shape"):
        model("PRELU", f32[2], f32[3, 2])
    with pytest.raises(PrepareError, match="must be quantized"):
        model("RELU", i8[2])

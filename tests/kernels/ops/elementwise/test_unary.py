import math

import numpy as np
import pytest

from oneop import InvokeError, PrepareError, boolean, c64, c128, f16, f32, i8, i16, i32, near


@pytest.mark.parametrize("t", [f32, f16], ids=str)
@pytest.mark.parametrize(
    ("op", "x", "expected"),
    [
        ("ABS", [-2, 0, 3], [2, 0, 3]),
        ("NEG", [-2, 0, 3], [2, 0, -3]),
        ("SIGN", [-2, 0, math.nan], [-1, 0, math.nan]),
        ("SQUARE", [-2, 0, 3], [4, 0, 9]),
        ("SQRT", [-1, 0, 9], [math.nan, 0, 3]),
        ("RSQRT", [-1, 0, 4], [math.nan, math.inf, 0.5]),
        ("EXP", [-math.inf, 0, 1], [0, 1, math.e]),
        ("LOG", [0, 1, math.e], [-math.inf, 0, 1]),
        ("SIN", [0, math.pi / 6, -math.pi / 2], [0, 0.5, -1]),
        ("COS", [0, math.pi / 3, math.pi], [1, 0.5, -1]),
        ("FLOOR", [-1.5, 2, 2.75], [-2, 2, 2]),
        ("CEIL", [-1.5, 2, 2.25], [-1, 2, 3]),
        ("ROUND", [-1.5, 2.5, 3.5], [-2, 2, 4]),
    ],
)
def test_floats(model, op, x, expected, t):
    assert model(op, t[3])(x) == near(expected, nan_ok=True)


def test_integers_and_booleans(model):
    assert model("ABS", i32[2])([-7, 7]) == [7, 7]
    assert model("SIGN", i32[3])([-7, 0, 7]) == [-1, 0, 1]
    assert model("LOGICAL_NOT", boolean[2])([True, False]) == [False, True]


@pytest.mark.parametrize(
    ("op", "expected"), [("SQUARE", [0.0625, 4]), ("SQRT", [0.5, 1.375]), ("RSQRT", [2, 0.6875])]
)
def test_codes(model, op, expected):
    q = i8.quantized(1 / 16, -100)
    assert model(op, q[2], output=q)([0.25, 2]) == expected


def test_neg_ignores_quantization(model):
    assert model("NEG", i8.quantized(1, 10)[2])(np.int8([3, -128])).raw == [-3, -128]


@pytest.mark.parametrize("op", ["SQRT", "RSQRT"])
@pytest.mark.parametrize("t", [i8.quantized(0.5, 4), i16.quantized(0.5)], ids=str)
def test_a_negative_code_has_no_root(model, op, t):
    with pytest.raises(InvokeError, match="negative value"):
        model(op, t[2])([1, -0.5])


@pytest.mark.parametrize(("t", "real"), [(c64, np.float32), (c128, np.float64)], ids=["c64", "c128"])
@pytest.mark.parametrize(("op", "expected"), [("REAL", 3), ("IMAG", -4), ("COMPLEX_ABS", 5)])
def test_parts_of_complex_numbers(model, op, expected, t, real):
    y = model(op, t[1])([3 - 4j])
    assert y == [expected]
    assert np.asarray(y).dtype == real


@pytest.mark.parametrize(
    ("op", "x"), [("FLOOR", i32), ("REAL", f32), ("LOGICAL_NOT", f32), ("SIGN", i8.quantized(1))], ids=str
)
def test_refusals(model, op, x):
    with pytest.raises(PrepareError, match=str(x.type)):
        model(op, x[2])

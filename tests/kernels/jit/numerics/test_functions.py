import math

import numpy as np
import pytest

from oneop.kernels.jit.expressions.pointwise import pointwise
from oneop.kernels.jit.numerics import elementary, functions

EXACT = {
    functions.exp: np.exp,
    functions.tanh: np.tanh,
    functions.elu: lambda x: np.where(x < 0, np.expm1(x), x),
    functions.logistic: lambda x: 1 / (1 + np.exp(-x)),
}
TINY = np.geomspace(1e-30, 1, 500)
VALUES = np.concatenate([np.linspace(-120, 120, 20_001), TINY, -TINY, [np.inf, -np.inf, np.nan, 3e38, -3e38]])


def applied(function, x):
    out = np.empty_like(x)
    (step,) = pointwise(function, [x], out)
    step()
    return out


@pytest.mark.parametrize("function", EXACT, ids=lambda function: function.__name__)
def test_within_three_units_in_the_last_place(function):
    x = VALUES.astype(np.float32)
    with np.errstate(over="ignore"):
        expected = EXACT[function](x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(applied(function, x), expected, rtol=3 * 2.0**-23, atol=2e-38)


def test_gelu():
    x = np.linspace(-12, 12, 4801, dtype=np.float32)
    expected = [value * math.erfc(-value / math.sqrt(2)) / 2 for value in x.tolist()]
    np.testing.assert_allclose(applied(functions.gelu, x), expected, rtol=5e-7, atol=5e-7)
    np.testing.assert_allclose(applied(functions.gelu, x), expected, rtol=5e-6, atol=1e-12)  # the lower tail


@pytest.mark.parametrize("name", ["sin", "cos", "log"])
def test_sines_and_logarithms(name):
    half_turns = np.arange(1, 600_000, 97) * (np.pi / 2)
    x = np.concatenate([VALUES, half_turns, np.geomspace(1e-45, 3e38, 3000), [0, -0.0]]).astype(np.float32)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.float64)).astype(np.float32)
    actual = applied(getattr(elementary, name), x)
    np.testing.assert_allclose(actual, expected, rtol=3 * 2.0**-23, atol=0 if name == "log" else 1e-10)
    assert np.signbit(actual[-2:]).tolist() == np.signbit(expected[-2:]).tolist()

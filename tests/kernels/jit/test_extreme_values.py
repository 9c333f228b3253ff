"""Values and scales that generated cases do not reach."""

import numpy as np
import pytest
from oracle import assert_same

from oneop import SingleOpModel, f32, i8

SPECIAL = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, -np.nan, 3e38, -3e38, 88.5, -100], np.float32)


def compiled_like_reference(op, *operands, inputs, **options):
    compiled, plain = (SingleOpModel(op, *operands, **options, target=t) for t in ("jit", "reference"))
    (result,) = compiled.interpreter.run(*inputs)
    assert_same([result], plain.interpreter.run(*inputs))
    return result


@pytest.mark.parametrize("op", ["ADD", "DIV", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "PRELU"])
def test_every_pair_of_special_floats(op):
    a, b = np.meshgrid(SPECIAL, SPECIAL)
    compiled_like_reference(op, f32[a.shape], f32[b.shape], inputs=[a, b])


@pytest.mark.parametrize("alpha", [0.0, -2.0, np.inf])
def test_leaky_relu_multiplies_zero_by_its_slope(alpha):
    compiled_like_reference("LEAKY_RELU", f32[SPECIAL.shape], inputs=[SPECIAL], alpha=alpha)


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, -np.inf])
def test_dynamic_range_does_not_hide_a_value_that_is_not_finite(value, asymmetric):
    x = np.random.default_rng(0).normal(size=(3, 70)).astype(np.float32)
    x[0, 5] = x[2, 69] = value
    weights = i8.symmetric(np.linspace(-1, 1, 140).reshape(2, 70))
    y = compiled_like_reference(
        "FULLY_CONNECTED", f32[x.shape], weights, inputs=[x], asymmetric_quantize_inputs=asymmetric
    )
    assert np.isnan(y).tolist() == [[True, True], [False, False], [True, True]]


@pytest.mark.parametrize("op", ["SUM", "MEAN"])
@pytest.mark.parametrize("rounding", ["double", "single", "float64"])
def test_a_rescaled_total_past_32_bits(op, rounding):
    x = np.random.default_rng(0).integers(-128, 128, (20, 40), np.int8)
    t, output = i8.quantized(1.0, 3), i8.quantized(1e-9, 5)
    compiled_like_reference(op, t[x.shape], [1], inputs=[x], output=output, rounding=rounding)

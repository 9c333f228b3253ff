"""Forms that real kernels branch on, which mutants once hid in."""

import numpy as np
import pytest
from bench import needs

from oneop import UsageError, f16, f32, i8, i16
from oneop.testing import check
from oneop.testing.generate.search import cases


def features(op, type, count=150, **how):
    return [recipe.features for recipe in cases(op, type, count=count, **how)]


def test_the_profile_decides_whether_a_convolution_may_lack_its_bias():
    for rounding, may in (("litert", False), ("tflm", True), ("single", True)):
        assert any(x["bias"] == "none" for x in features("CONV_2D", i8, 40, rounding=rounding)) == may


@pytest.mark.parametrize("layer", ["pointwise", "3x3", "1xN"])
def test_a_kind_of_layer_meets_steps_that_it_usually_lacks(layer):
    drawn = features("CONV_2D", i8, pin={"layer": layer})
    assert any(x["stride_h"] > x["stride_w"] == 1 for x in drawn)
    assert any(x["dilation_h_factor"] > x["dilation_w_factor"] for x in drawn)


def test_zero_points_of_weights_and_of_int16():
    assert any(x.get("weights_zero_point") for x in features("FULLY_CONNECTED", i8, 30))
    assert any(x.get("input_zero_point") for x in features("FULLY_CONNECTED", i16, 30, rounding="tflm"))
    assert not any(x.get("input_zero_point") for x in features("FULLY_CONNECTED", i16, 30))


@pytest.mark.parametrize("op", ["FULLY_CONNECTED", "TANH", "MAXIMUM"])
def test_ranks_reach_six_and_a_pin_goes_further(op):
    assert max(x["rank"] for x in features(op, f32, 60)) == 6
    recipe = next(cases(op, f32, count=1, pin={"rank": 7}))
    assert max(len(x.shape) for x in recipe.operands) == 7


@needs("litert")
@pytest.mark.parametrize("op", ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"])
@pytest.mark.parametrize("type", [i8, i16], ids=str)
def test_rescaled_sums_fill_32_bits_and_no_more(op, type):
    sums = []
    pin = {"values": "near_overflow", "bias": "int32" if type is i8 else "int64"}
    assert check(op, type, "litert", cases=5, pin=pin)
    for recipe in cases(op, type, count=5, pin=pin):
        x, weights = (each.quantization.scales.max() for each in recipe.operands[-3:-1])
        bias, output = recipe.operands[-1].values, recipe.options["output"].quantization.scales[0]
        sums.append(np.abs(bias).max() * x * weights / output)
    assert 2**30 <= max(sums) < 2**31


@pytest.mark.parametrize(("op", "type"), [("EXP", f32), ("QUANTIZE", f32), ("ADD", f16)], ids=str)
def test_special_values_come_only_on_request(op, type):
    def values(**how):
        recipes = cases(op, type, count=30, **how)
        return np.concatenate([x.ravel() for recipe in recipes for x in recipe.inputs])

    special = values(pin={"values": "special"})
    assert np.isnan(special).any()
    assert {np.inf, -np.inf} <= set(special[np.isinf(special)])
    assert ((special != 0) & (np.abs(special) < np.finfo(type.dtype).tiny)).any()
    assert np.isfinite(values()).all()


def test_codes_have_no_special_values():
    with pytest.raises(UsageError, match="values is one of"):
        cases("ADD", i8, count=1, pin={"values": "special"})

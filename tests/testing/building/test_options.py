import pytest

from oneop import Op, TensorType, UsageError, i64
from oneop.testing.building.options import build_options


def test_shorthands_set_one_value_or_one_for_each_axis():
    given = {"stride": (2, 3), "dilation": 4, "activation": "relu6", "padding": "VALID"}
    options = build_options(Op.CONV_2D, given, {})
    assert (options.stride_h, options.stride_w) == (2, 3)
    assert (options.dilation_h_factor, options.dilation_w_factor) == (4, 4)
    assert (options.fused_activation_function.name, options.padding.name) == ("RELU6", "VALID")


def test_given_values_come_before_defaults_and_strides_start_at_one():
    options = build_options(Op.MAX_POOL_2D, {"filter_width": 5}, {"filter": 2})
    assert (options.filter_height, options.filter_width, options.stride_h) == (2, 5, 1)


def test_a_spec_stands_for_its_type():
    assert build_options(Op.SHAPE, {"out_type": i64}, {}).out_type == TensorType.INT64


@pytest.mark.parametrize(
    ("op", "given", "message"),
    [
        (Op.CONV_2D, {"strides": 2}, "no option 'strides'; it has padding, stride_w.*stride, dilation"),
        (Op.CONV_2D, {"stride": (1, 2, 3)}, "one each for stride_h, stride_w"),
        (Op.CONV_2D, {"stride": 1.5}, "is an int; got 1.5"),
        (Op.CONV_2D, {"padding": "FULL"}, "one of SAME, VALID"),
        (Op.SQUEEZE, {"squeeze_dims": 1}, "is a list"),
        (Op.SOFTMAX, {"beta": "hot"}, "is a float"),
        (Op.RELU, {"alpha": 1}, "it has none"),
    ],
)
def test_mistakes_list_what_is_allowed(op, given, message):
    with pytest.raises(UsageError, match=message):
        build_options(op, given, {})

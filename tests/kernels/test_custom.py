import numpy as np
import pytest

import oneop
from oneop import InvokeError, PrepareError, custom_op, f32, i8, i32, near, string, temporary_kernels


@pytest.fixture(autouse=True)
def _forget_custom_kernels():
    with temporary_kernels():
        yield


def test_sinh(model):
    custom_op("SINH")(np.sinh)
    assert model("SINH", f32[1, 3])([-1, 0, 2]) == near([-1.1752012, 0, 3.6268604])


def test_options_become_keywords(model):
    @custom_op("AFFINE")
    def affine(x, gain, *, offset=0.5):
        return x * gain + offset

    assert model("AFFINE", f32[2], gain=3)([1, 2]) == [3.5, 6.5]
    with pytest.raises(PrepareError, match="gain"):
        model("AFFINE", f32[2])


def test_the_function_decides_the_outputs(model):
    custom_op("EXTREMES")(lambda x: (x.max(axis=0), x.argmin(axis=1).astype(np.int32), np.array(["done"])))
    largest, where, word = model("EXTREMES", f32[2, 3])([1, 5, 0, 4, 2, 3])
    assert (largest, where, word) == ([4, 5, 3], [2, 1], [b"done"])


def test_each_type_may_have_its_own_function(model):
    custom_op("HALF", [f32])(lambda x: x / 2)
    custom_op("HALF", [i32])(lambda x: x // 2)
    assert model("HALF", f32[1])([3]) == [1.5]
    assert model("HALF", i32[1])([3]) == [1]
    with pytest.raises(PrepareError, match="its types are FLOAT32, INT32"):
        model("HALF", string[1])


def test_a_builtin_is_replaced_for_the_given_types_and_keeps_its_checks(model):
    custom_op("ADD", [i32])(np.subtract)
    assert model("ADD", i32[2], i32[1])([5, 6], [1]) == [4, 5]
    assert model("ADD", f32[2], f32[1])([5, 6], [1]) == [6, 7]
    with pytest.raises(PrepareError, match="do not broadcast"):
        model("ADD", i32[2], i32[3])


def test_a_builtin_with_two_outputs_can_be_replaced(model):
    custom_op("TOPK_V2")(lambda x, k: (x[:k], np.arange(k)))
    assert model("TOPK_V2", f32[3], 2)([1, 2, 3]) == ([1, 2], [0, 1])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a, b: a[:1], r"returned int8\[1\] for an output of int8\[2\]"),
        (lambda a, b: a / 2, "returned float64"),
        (lambda a, b: a.astype(int) + b, "returned 200, outside int8"),
        (lambda a, b: (a, b), "2 arrays for 1 outputs"),
        (lambda a, b: None, "returned None"),
    ],
)
def test_a_wrong_result_is_refused(model, function, message):
    custom_op("MAXIMUM")(function)
    with pytest.raises(InvokeError, match=message):
        model("MAXIMUM", i8[2], i8[2])([1, 100], [1, 100])


def test_the_function_cannot_change_its_inputs(model):
    custom_op("NEG")(lambda x: np.negative(x, out=x))
    with pytest.raises(ValueError, match="read-only"):
        model("NEG", f32[1])([1])


def test_a_builder_refuses_an_option_that_the_function_does_not_take_but_a_file_may_hold_one(model):
    custom_op("GAIN")(lambda x, **options: x)
    converted = model("GAIN", f32[1], gain=2.0, T=1).to_bytes()
    custom_op("GAIN")(lambda x, gain=1.0: gain * x)
    assert oneop.Interpreter(model_content=converted).run([3])[0].tolist() == [6]
    with pytest.raises(PrepareError, match="no keyword 'gian'; it has gain"):
        model("GAIN", f32[1], gian=2.0)


def test_a_replaced_builtin_gets_its_options(model):
    seen = []

    @custom_op("MAX_POOL_2D")
    def pool(x, stride_w, padding, fill=0):
        seen.append((stride_w, padding, fill))
        return x[:, :, ::stride_w]

    assert model("MAX_POOL_2D", f32[1, 1, 4, 1], filter=1, stride=2, padding="VALID")(range(4)) == [0, 2]
    assert seen == [(2, "VALID", 0)]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, stride=1: x, "'stride' is no option; write stride_w and stride_h"),
        (lambda x, pading="SAME": x, "write padding"),
        (lambda x, window: x, r"its options \(padding, .*'window'"),
    ],
)
def test_a_keyword_that_misses_the_builtins_option_is_refused(model, function, message):
    custom_op("MAX_POOL_2D")(function)
    with pytest.raises(PrepareError, match=message):
        model("MAX_POOL_2D", f32[1, 1, 1, 1], filter=1)([1])


def test_a_replaced_builtin_keeps_its_fused_activation(model):
    custom_op("ADD")(np.add)
    assert model("ADD", f32[3], f32[3], activation="RELU6")([-5, 1, 9], [1, 1, 1]) == [0, 2, 6]
    q = i8.quantized(0.5)
    assert model("ADD", q[3], q[3], output=q, activation="RELU6")([-5, 1, 9], [1, 1, 1]).raw == [0, 4, 12]


def test_a_replaced_recurrent_operator_may_write_its_state(model):
    custom_op("RNN")(lambda x, weights, recurrent, bias, state: np.add(state, x, out=state))
    rnn = model("RNN", f32[1, 1], [[0.0]], [[0.0]], [0.0], f32[1, 1].variable())
    assert [rnn([1]), rnn([2])] == [[1], [3]]


@pytest.mark.parametrize(
    ("given", "plain"),
    [
        (np.float32(2), 2.0),
        (np.True_, True),
        (np.array([[1, 2]]), [[1, 2]]),
        ({"a": (np.int8(1),)}, {"a": [1]}),
    ],
)
def test_an_option_may_be_a_numpy_value(given, plain):
    seen = []
    custom_op("SPY")(lambda x, k: seen.append(k) or x)
    oneop.SingleOpModel("SPY", f32[1], k=given)
    assert repr(seen[-1]) == repr(plain)


@pytest.mark.parametrize("value", [f32, 2**70, 1j, {1: 2}, [object()]])
def test_an_option_that_no_file_can_hold_is_refused(value):
    custom_op("SAME")(lambda x, k: x)
    with pytest.raises(oneop.UsageError, match="the option 'k'"):
        oneop.SingleOpModel("SAME", f32[1], k=value)


@pytest.mark.parametrize(
    "dense",
    [
        lambda x, w, b: x @ w.T + (b is not None),
        lambda x, w, b=0: x @ w.T + b,
        lambda x, w, keep_num_dims: x @ w.T + int(keep_num_dims),
    ],
)
def test_an_omitted_operand_is_none_unless_it_has_a_default(model, dense):
    custom_op("FULLY_CONNECTED", [f32])(dense)
    assert model("FULLY_CONNECTED", f32[1, 2], [[1.0, 2.0]])([2, 3]) == [8]


def test_a_rule_of_ones_own_spares_the_call_on_zeros(model):
    custom_op("PROBED")(np.linalg.inv)
    with pytest.raises(np.linalg.LinAlgError, match="on zeros"):
        model("PROBED", f32[1, 1])
    oneop.prepare("INVERSE", inputs=1)(lambda node: node.output(node.inputs[0].shape, node.inputs[0]))
    custom_op("INVERSE")(np.linalg.inv)
    assert model("INVERSE", f32[1, 1])([2]) == [0.5]


def test_a_dict_is_no_string_tensor(model):
    custom_op("NAMED")(lambda x: {"y": x})
    with pytest.raises(PrepareError, match="must return an array"):
        model("NAMED", f32[1])

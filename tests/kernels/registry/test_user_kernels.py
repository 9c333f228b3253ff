import numpy as np
import pytest

import oneop
from oneop import (
    InvokeError,
    PrepareError,
    SingleOpModel,
    UsageError,
    boolean,
    c64,
    f16,
    f32,
    i8,
    i32,
    string,
)


@pytest.fixture(autouse=True)
def _forget_custom_kernels():
    with oneop.temporary_kernels():
        yield


@pytest.mark.parametrize("t", [f32, f16, c64, i8, i32, boolean, string], ids=str)
def test_values_that_a_kernel_never_wrote_are_an_error(model, t):
    oneop.kernel("TILE")(lambda plan, x, times, out: [lambda: np.copyto(out[:2], x)])
    with pytest.raises(InvokeError, match=r"never wrote 2 of the 4 values of output .*, the first at \[2\]"):
        model("TILE", t[2], [2])(["a", "b"] if t is string else [0, 1])


def test_an_earlier_result_does_not_hide_a_value_that_was_skipped(model):
    oneop.kernel("RELU")(lambda plan, x, out: [lambda: np.copyto(out, x, where=x >= 0)])
    relu = model("RELU", f32[2])
    assert relu([0, 1]) == [0, 1]
    with pytest.raises(InvokeError, match="never wrote 1 of"):
        relu([-1, 1])


def test_a_result_that_equals_the_poison_is_right_and_costs_one_more_run():
    runs = []
    oneop.kernel("NEG")(lambda plan, x, out: [lambda: runs.append(np.negative(x, out=out))])
    negate, codes = SingleOpModel("NEG", i8[255]), np.arange(-127, 128)
    assert [negate(codes), negate(codes)] == [-codes, -codes]
    assert len(runs) == 3


def test_an_input_that_the_output_overwrites_is_not_poisoned(model):
    oneop.kernel("NEG", in_place=(0,))(lambda plan, x, out: [lambda: np.negative(x, out=out)])
    assert model("NEG", f32[2], in_place=0)([1, 2]) == [-1, -2]


@pytest.mark.parametrize("bind", [lambda plan, x, out: None, lambda plan, x, out: -x, lambda *_: print])
def test_a_kernel_must_return_steps(bind):
    oneop.kernel("NEG")(bind)
    with pytest.raises(PrepareError, match="must return a list of steps"):
        SingleOpModel("NEG", f32[2])([1, 2])


@pytest.mark.parametrize(
    ("t", "function", "message"),
    [
        (f32, lambda plan, x: -x.T, r"float32\[3, 2\] for an output of float32\[2, 3\]"),
        (f32, lambda plan, x: x * 1j, "returned complex64"),
        (i8, lambda plan, x: x / 2, "returned float64"),
        (i8, lambda plan, x: x.astype(int) + 127, "returned 128, outside int8"),
    ],
)
def test_a_formulas_result_is_checked(t, function, message):
    oneop.formula("NEG")(function)
    with pytest.raises(InvokeError, match=message):
        SingleOpModel("NEG", t[2, 3])(range(6))


@pytest.mark.parametrize("types", [f32, np.float32, [np.float32], ["float32"]], ids=str)
def test_types_are_taken_as_users_write_them(types):
    oneop.custom_op("NEG", types)(np.abs)
    assert SingleOpModel("NEG", f32[1])([1]) == [1]


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"types": []}, "at least one type"),
        ({"types": ["real"]}, "a type is a spec"),
        ({"target": "auto"}, "never runs a registered kernel"),
        ({"target": "tflm"}, "never runs a registered kernel"),
    ],
)
def test_a_registration_that_can_never_match_is_refused(how, message):
    with pytest.raises(UsageError, match=message):
        oneop.custom_op("NEG", **how)(np.abs)


def test_a_name_that_only_resembles_a_builtins_gets_a_warning():
    with pytest.warns(UserWarning, match="write 'CONV_2D'"):
        oneop.custom_op("Conv2D")(np.abs)


def test_a_kernel_without_a_rule_says_so():
    oneop.formula("TWICE")(lambda plan, x: 2 * x)
    with pytest.raises(PrepareError, match="has a kernel, but no prepare rule"):
        SingleOpModel("TWICE", f32[1])


def test_a_builder_refuses_a_misspelling_of_a_declared_option():
    oneop.prepare("SCALE", inputs=1, attributes={"gain": float})(
        lambda node: node.output((1,), node.inputs[0])
    )
    oneop.formula("SCALE")(lambda plan, x: x)
    with pytest.raises(PrepareError, match="no option 'factor'; it has gain"):
        SingleOpModel("SCALE", f32[1], factor=2.0)
    with pytest.raises(PrepareError, match="no option 'delay_lenght'"):
        SingleOpModel("SignalDelay", oneop.i16[4], delay_lenght=1)


def test_a_dynamic_output_is_stored_by_a_formula_and_must_be_by_a_kernel():
    oneop.prepare("POSITIVE", inputs=1)(lambda node: node.dynamic_output(node.inputs[0]))
    oneop.formula("POSITIVE")(lambda plan, x: x[x > 0])
    assert SingleOpModel("POSITIVE", f32[3])([1, -1, 2]) == [1, 2]
    oneop.kernel("POSITIVE")(lambda plan, x, out: [lambda: x.any() and out.store(x[x > 0])])
    positive = SingleOpModel("POSITIVE", f32[2])
    assert positive([1, -1]) == [1]
    with pytest.raises(InvokeError, match="never called store"):
        positive([0, 0])

import numpy as np
import pytest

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

    assert model("AFFINE", f32[2], gain=3, unused="word")([1, 2]) == [3.5, 6.5]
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

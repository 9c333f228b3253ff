import pickle

import numpy as np
import pytest
from bench import needs

import oneop
from oneop import GraphBuilder, InvokeError, SingleOpModel, UsageError, f32, i8, i32, near
from oneop.testing.backends.backend import DeclinedError
from oneop.testing.single_op.harness import harness


class Npu:
    def __init__(self, change=lambda y: y):
        self.change = change

    def compile(self, model):
        interpreter = oneop.Interpreter(model_content=model, target="reference")
        return lambda *inputs: [self.change(y) for y in interpreter.run(*inputs)]


def running_total(**how):
    return SingleOpModel("SVDF", f32[1, 1], [[1.0]], [[1.0, 1.0]], [0.0], f32[1, 2].variable(), rank=1, **how)


RUNTIMES = [pytest.param(name, marks=needs(name)) for name in ("litert", "tflm")]


@pytest.mark.parametrize("on", ["reference", "auto", Npu(), *RUNTIMES], ids=lambda on: str(on)[:9])
def test_state_lasts_until_it_is_reset(on):
    total = running_total(target=on)
    total.prepare()
    assert [total([1]), total([1])] == [1, 2]
    total.reset()
    assert total([1]) == 1


def test_an_object_gets_codes_and_its_results_have_real_values():
    q = i8.quantized(0.5)
    y = SingleOpModel("ADD", q[2], q[2], output=q, target=Npu(lambda y: y + 1))([1, 2], [1, 1])
    assert y == [2.5, 3.5]


@pytest.mark.parametrize("change", [np.ravel, np.float64])
def test_an_output_of_another_shape_or_type_is_the_backends_fault(change):
    with pytest.raises(InvokeError, match=r"Npu gave .* for output 0, which is FLOAT32\[1, 2\]"):
        SingleOpModel("NEG", f32[1, 2], target=Npu(change))([1, 2])


def test_another_runtime_has_no_interpreter_and_never_runs_in_place():
    with pytest.raises(UsageError, match=r"no \.interpreter"):
        running_total(target=Npu()).interpreter.reset_state()
    with pytest.raises(UsageError, match="in place"):
        SingleOpModel("NEG", f32[1], in_place=0, target=Npu())


def test_a_handle_cannot_leave_another_runtime():
    with pytest.raises(DeclinedError, match="handle"):
        SingleOpModel("VAR_HANDLE", shared_name="v", target=Npu())()


def test_inputs_may_be_named():
    subtract = SingleOpModel("SUB", f32[1], f32[1])
    assert subtract(input1=[1], input0=[3]) == subtract([3], input1=[1]) == [2]
    for named in ({"x": [1]}, {"input0": [1]}):
        with pytest.raises(UsageError, match=r"2 inputs \(input0 FLOAT32\[1\], input1"):
            subtract([3], **named)


def test_a_kernel_that_is_registered_after_the_first_call_takes_effect():
    negate = SingleOpModel("NEG", i32[1])
    assert negate([1]) == -1
    with oneop.temporary_kernels():
        oneop.custom_op("NEG")(np.abs)
        assert negate([1]) == 1
    assert negate([1]) == -1


def test_a_graph_runs_as_built_so_far(target):
    graph = GraphBuilder(target=target)
    positive = graph.op("RELU", graph.input("x", i8.range(-1, 1)[2]))
    with pytest.raises(UsageError, match=r"graph\.output"):
        graph([1, -1])
    graph.output(positive)
    assert graph([0.4, -1]) == near([0.4, 0])
    graph.output(graph.op("DEQUANTIZE", positive))
    assert graph(x=[0.4, -1]) == (near([0.4, 0]), near([0.4, 0], 0.01))
    assert pickle.loads(pickle.dumps(graph))([0, 0]) == (near(0), near(0))
    assert len(repr(graph)) < 200


def test_a_call_is_saved_only_if_the_runs_that_made_its_state_are_known(monkeypatch):
    total, cases = running_total(), []
    total([1])
    monkeypatch.setattr(harness, "on_invoke", cases.append)
    total([1])
    total.reset()
    total([1])
    total([1])
    total.interpreter.reset_state()
    total([1])
    assert [(len(case.runs), case.replay()) for case in cases] == [(1, []), (2, [])]


def test_an_option_that_the_file_cannot_hold_is_refused_before_it_runs():
    with pytest.raises(UsageError, match="stored as int32"):
        SingleOpModel("MAX_POOL_2D", f32[1, 1, 1, 1], filter=1, stride=2**31)

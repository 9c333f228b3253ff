import numpy as np
import pytest
from bench import needs

from oneop import GraphBuilder, Interpreter, f32, i32, load
from oneop.testing import diff
from oneop.testing.backends.backend import Answer, Backend, BackendError
from oneop.testing.comparing import comparison


class Device(Backend):
    """Runs with oneop, after `spoil` has changed any model of several operators."""

    name = "device"

    def __init__(self, spoil, error=0.0):
        self._spoil, self._error = spoil, np.float32(error)

    def compile(self, content):
        def run(inputs, _):
            model = load(content)
            if len(model.subgraphs[0].operators) > 1:
                self._spoil(model)
            return Answer([x + self._error for x in Interpreter(model, target="reference").run(*inputs)])

        return run


@pytest.fixture
def against(monkeypatch):
    def compare(device):
        monkeypatch.setattr(comparison, "backend_for", lambda *_: device)
        graph = GraphBuilder()
        y = graph.op("ADD", graph.op("ABS", f32[4]), np.float32([1]), name="sum")
        graph.output(graph.op("NEG", y, name="result"))
        return graph, diff(graph, "device", runs=2)

    return compare


def misread_constant(model):
    model.buffers[1].data = np.float32([5]).tobytes()


@pytest.mark.parametrize("error", [0, 1e-7])
def test_the_first_tensor_is_found_and_small_errors_do_not_excuse_it(against, error):
    graph, report = against(Device(misread_constant, error))
    assert (report.status, report.first, report.outputs.first_tensor) == ("differs", None, graph["sum"].index)
    assert str(report).count("('sum') is the first that its operands do not explain") == 1
    assert report.summary()[0].startswith("The model's outputs differ between oneop and device")
    assert "Every operator agrees alone" in str(report)
    assert "`oneop reduce MODEL --against device -o DIR`" in str(report)
    assert "ADD" not in str(report)


def test_a_fault_that_hides_when_tensors_are_kept(against):
    def spoil(model):
        if len(model.subgraphs[0].outputs) == 1:
            misread_constant(model)

    graph, report = against(Device(spoil))
    assert (report.status, report.outputs.first_tensor) == ("differs", graph["result"].index)
    assert "reuses memory" in str(report)


def test_a_device_that_cannot_give_every_tensor(against):
    def spoil(model):
        if len(model.subgraphs[0].outputs) > 1:
            raise BackendError("the arena is full")
        misread_constant(model)

    _, report = against(Device(spoil))
    assert (report.status, "the arena is full" in str(report)) == ("differs", True)


def test_float_errors_that_add_up_are_still_excused(monkeypatch):
    class Drifting(Backend):
        name = "device"

        def compile(self, content):
            model = load(content)
            for tensor in model.subgraphs[0].tensors:
                if tensor.name == "factor":
                    model.buffers[tensor.buffer].data = np.float32([1.000001]).tobytes()
            return lambda inputs, _: Answer(Interpreter(model, target="reference").run(*inputs))

    monkeypatch.setattr(comparison, "backend_for", lambda *_: Drifting())
    graph = GraphBuilder()
    x = graph.input("x", f32[1])
    graph.output(graph.op("SUB", graph.op("MUL", x, graph.constant("factor", np.float32([1]))), x))
    report = diff(graph, "device", [1000])
    assert (report.status, report.outputs.has_drifted) == ("equal", True)
    assert "have added up" in str(report)


@needs("tflm")
def test_tflm_keeps_the_shape_in_the_file():
    graph = GraphBuilder()
    rows = graph.op("SLICE", graph.input("x", f32[4]), [0], graph.input("size", i32[1]), name="rows")
    graph.output(graph.op("SUM", rows, [0]))
    model = graph.build()
    model.subgraphs[0].tensors[rows.index].shape = [1]
    report = diff(model, "tflm", [1, 2, 3, 4], [3])
    assert (report.status, report.outputs.first_tensor) == ("differs", rows.index)
    assert "('rows') is [1] in the file and [3] in this run" in str(report)


@needs("tflm")
def test_tflm_cannot_read_appended_constants():
    graph = GraphBuilder()
    graph.output(graph.op("ADD", f32[4], np.float32([1, 2, 3, 4])))
    model = graph.build()
    model.buffers[1].offset = 2
    report = diff(model, "tflm")
    assert (report.operators[0].status, report.status) == ("equal", "differs")
    assert "stored after the flatbuffer" in str(report)

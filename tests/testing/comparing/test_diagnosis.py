import numpy as np
import pytest
from bench import needs

from oneop import GraphBuilder, Interpreter, f32, i32, load
from oneop.schema.tables import Buffer, Metadata
from oneop.testing import Case, diff, replay
from oneop.testing.backends.backend import Answer, Backend, BackendError, DeclinedError, LoadError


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
def against():
    def compare(device):
        graph = GraphBuilder()
        y = graph.op("ADD", graph.op("ABS", f32[4]), np.float32([1]), name="sum")
        graph.output(graph.op("NEG", y, name="result"))
        return graph, diff(graph, device, runs=2)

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
    assert "`oneop reduce MODEL --against X -o DIR`" in str(report)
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


def test_float_errors_that_add_up_are_still_excused():
    class Drifting(Backend):
        name = "device"

        def compile(self, content):
            model = load(content)
            for tensor in model.subgraphs[0].tensors:
                if tensor.name == "factor":
                    model.buffers[tensor.buffer].data = np.float32([1.000001]).tobytes()
            return lambda inputs, _: Answer(Interpreter(model, target="reference").run(*inputs))

    graph = GraphBuilder()
    x = graph.input("x", f32[1])
    graph.output(graph.op("SUB", graph.op("MUL", x, graph.constant("factor", np.float32([1]))), x))
    report = diff(graph, Drifting(), [1000])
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
    assert "(SLICE), is [1] in the file and [3] in this run" in str(report)


@needs("tflm")
def test_tflm_cannot_read_appended_constants():
    graph = GraphBuilder()
    graph.output(graph.op("ADD", f32[4], np.float32([1, 2, 3, 4])))
    model = graph.build()
    model.buffers[1].offset = 2
    report = diff(model, "tflm")
    assert (report.operators[0].status, report.status) == ("equal", "differs")
    assert "stored after the flatbuffer" in str(report)


@pytest.mark.parametrize(("error", "replayed"), [(LoadError, "failed"), (DeclinedError, "skipped")])
def test_a_model_that_is_not_loaded_is_no_pass(against, error, replayed, tmp_path):
    def refuse(_):
        raise error("no room")

    graph, report = against(Device(refuse))
    assert (report.status, "no room" in report.summary()[0]) == ("incomplete", True)
    Case.record(graph).save(tmp_path)
    assert replay(tmp_path, on=Device(refuse))[0].status == replayed


@needs("tflm")
def test_tflm_follows_an_overlapping_offline_plan():
    graph = GraphBuilder()
    negated = graph.op("NEG", f32[8], name="negated")
    graph.output(graph.op("SUB", negated, graph.op("ABS", negated, name="size")))
    model = graph.build()
    model.buffers.append(Buffer(np.int32([0, 0, 4, 0, 32, 32, 64]).tobytes()))
    model.metadata.append(Metadata("OfflineMemoryAllocation", len(model.buffers) - 1))
    assert "('negated') and tensor 2 ('size') are live together" in str(diff(model, "tflm", np.ones(8)))

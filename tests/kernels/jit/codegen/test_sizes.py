from dataclasses import dataclass

import numpy as np
import pytest

from oneop import GraphBuilder, Interpreter, f32, load
from oneop.kernels.jit.codegen.isa import INSTRUCTION_SETS, executable, using
from oneop.kernels.jit.codegen.language import Memory, Variable, loop, spans, tiles
from oneop.kernels.jit.codegen.sizes import Size, varying
from oneop.kernels.jit.codegen.source import Source
from oneop.kernels.jit.codegen.values import I64, constant
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.machine.limits import Budget, Limits
from oneop.kernels.machine.scratch import Workspace
from oneop.schema.values import ceil_div
from oneop.schema.writer import to_bytes


def test_what_is_computed_from_a_size_is_one():
    size = Size(7)
    results = [size + 1, 2 * size, 9 - size, size // 2, size % 4, ceil_div(size, 2), 21 // size]
    assert results == [8, 14, 2, 3, 3, 4, 3]
    assert all(isinstance(result, Size) for result in results)
    assert size * 0.5 == 3.5


def increment_and_sum(work, x, out, total):
    sums = Variable(constant(0, I64, 16))
    for start, lanes in spans(x.shape[0], 16):
        value = (x + start).load(lanes) + 1
        (out + start).store(value)
        sums.set(sums.get() + value.to(I64).resize(16))
    (total + 0).store(sums.get().fold(lambda a, b: a + b))


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("chosen", INSTRUCTION_SETS[1::2], ids=lambda each: each.name)
def test_the_last_vector_of_a_run_time_span_is_masked(chosen, dtype):
    descriptions = set()
    for count in (1, 15, 16, 17, 47):
        x, out, total = np.arange(64, dtype=dtype), np.zeros(64, dtype), np.zeros(1, np.int64)
        with using(chosen if chosen in executable() else chosen.emulated()):
            step = Native(increment_and_sum, Memory(x[:count], free=[0]), Memory(out), Memory(total))
        step()
        assert out.tolist() == [*range(1, count + 1), *[0] * (64 - count)]
        assert total[0] == out.sum(dtype=np.int64)
        descriptions.add(step.source.description)
    assert len(descriptions) == 1


@dataclass(frozen=True)
class Bounds:
    start: int
    stop: int


def sum_loops(work, bounds, out):
    totals = Variable(0), Variable(0)
    for index in loop(bounds.stop, 3, bounds.start, unroll=4):
        totals[0].set(totals[0].get() + index)
    for start in tiles(ceil_div(bounds.stop, 2) + 4, 4):
        totals[1].set(start)
    for k, total in enumerate(totals):
        out.at(k).store(total.get())


@pytest.mark.parametrize(("start", "stop"), [(0, 0), (9, 2), (1, 13), (1, 14), (2, 61)])
def test_loops_take_sizes_from_inside_their_arguments(start, stop):
    out = np.zeros(2, np.int64)
    Native(sum_loops, Bounds(Size(start), Size(stop)), Memory(out))()
    assert out.tolist() == [sum(range(start, stop, 3)), ceil_div(stop, 2)]


def copy_elements(work, x, out):
    for indices in work.items(*x.shape):
        out.at(*indices).store(x.at(*indices).load())


def test_free_axes_hide_the_strides_over_them():
    descriptions = set()
    for length in (1, 2, 9):
        x = np.arange(6 * length).reshape(2, length, 3)
        out = np.zeros((3, length, 2), x.dtype).T
        step = Native(copy_elements, Memory(x, free=[1]), Memory(out, free=[1]), items=x.size)
        step()
        assert (out == x).all()
        descriptions.add(step.source.description)
    assert len(descriptions) == 1


def branch(work, size):
    if size > 1:
        pass


def compare(work, size):
    if size == 1:
        pass


@pytest.mark.parametrize("kernel", [branch, compare])
def test_code_cannot_depend_on_a_size(kernel):
    with pytest.raises(TypeError, match="only known when the code runs"):
        Source(kernel, Size(1)).ir()


def test_fixed_shapes_stay_in_the_description():
    with Workspace(Budget(Limits())).binding(0):
        assert not Source(copy_elements, varying(3), Memory(np.zeros((2, 3)), free=[0, 1])).sizes


@pytest.mark.parametrize(
    ("signature", "resized", "expected"),
    [([], False, False), ([-1, 4], False, False), ([1, -1], False, True), ([], True, True)],
)
def test_shapes_vary_after_a_free_length_or_a_resize(monkeypatch, signature, resized, expected):
    graph = GraphBuilder()
    x, y = graph.input("x", f32[1, 4]), graph.input("y", f32[1, 4])
    graph.output(graph.op("NEG", graph.op("ABS", x)), graph.op("NEG", y))
    model = load(graph.to_bytes())
    model.subgraphs[0].tensors[model.subgraphs[0].inputs[0]].shape_signature = signature
    flags, binding = [], Workspace.binding
    monkeypatch.setattr(Workspace, "binding", lambda *given: flags.append(given[3]) or binding(*given))
    interpreter = Interpreter(model_content=to_bytes(model), target="reference")
    if resized:
        interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], [2, 4])
    interpreter.allocate_tensors()
    assert flags == [expected, expected, False]

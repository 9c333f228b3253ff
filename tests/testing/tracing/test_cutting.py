import cProfile
import pstats
from functools import partial

import numpy as np
import pytest

from oneop import GraphBuilder, Interpreter, f32, i8
from oneop.testing import diff, extract, quantization_error
from oneop.testing.tracing.cutting import cut
from oneop.testing.tracing.runs import Trace


def test_a_branch_is_fed_or_frozen():
    graph = GraphBuilder()
    x = graph.input("x", f32[2])
    left, right = graph.op("NEG", x), graph.op("ABS", x)
    graph.output(graph.op("SUB", left, right))
    trace = Trace(graph)
    (golden,) = trace.run([np.float32([1, -2])])
    for frozen, inputs in (((), [x.index, right.index]), ([right.index], [x.index])):
        piece = cut(trace, [0, 2], frozen=frozen)
        assert piece.inputs == inputs
        (output,) = Interpreter(model_content=piece.content).run(*piece.run_in(trace).inputs)
        np.testing.assert_array_equal(output, golden)


def chain(count, t):
    graph = GraphBuilder()
    x = graph.input("x", t[1, 8])
    for k in range(count):
        if t is not f32:
            x = graph.op("QUANTIZE", graph.op("DEQUANTIZE", x), output=t)
        x = graph.op("RELU", x, name=f"layer{k}", output=t)
    graph.output(x)
    return graph.to_bytes()


@pytest.mark.parametrize(
    "job",
    [
        lambda _, real: diff(real, "reference"),
        lambda _, real: extract(real),
        partial(quantization_error, budget=0),
        lambda _, real: quantization_error(real, "float16"),
    ],
)
def test_calls_grow_in_proportion_to_the_operators(job):
    def calls(count):
        models, profile = (chain(count, i8.range(-1, 1)), chain(count, f32)), cProfile.Profile()
        profile.runcall(job, *models)
        return pstats.Stats(profile).total_calls

    calls(2)
    assert calls(100) < 10.5 * calls(10)

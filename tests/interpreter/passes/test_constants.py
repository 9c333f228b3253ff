import numpy as np
import pytest
from rewriting import ops, rewritten
from small_graphs import floats, graph_of, running_total

from oneop import f32, string
from oneop.interpreter.passes import fold_constants


def test_operators_on_constants_become_constants(target):
    graph = graph_of(lambda g, x: g.op("ADD", x, g.op("NEG", g.op("MUL", floats(1, 2), floats(3)))), x=f32[2])
    model = rewritten(fold_constants, graph, target)
    assert ops(model) == ["ADD"]
    assert [bytes(buffer.data) for buffer in model.buffers if buffer.data] == [floats(-3, -6).tobytes()]


@pytest.mark.parametrize(("spec", "left"), [(f32[2, 3], ["FILL"]), (f32[-1, 3], ["SHAPE", "FILL"])])
def test_a_static_shape_is_a_constant_unless_it_is_free(target, spec, left):
    graph = graph_of(lambda g, x: g.op("FILL", g.op("SHAPE", x), 1.0), x=spec)
    assert ops(rewritten(fold_constants, graph, target, static=True)) == left


def test_compressed_weights_stay_compressed(target):
    weights = np.ones(2000, np.float16)
    graph = graph_of(lambda g, x: g.op("ADD", x, g.op("NEG", g.op("DEQUANTIZE", weights))), x=f32[1])
    assert ops(rewritten(fold_constants, graph, target)) == ["DEQUANTIZE", "NEG", "ADD"]


def test_state_is_not_a_constant(target):
    graph = running_total()
    assert ops(rewritten(fold_constants, graph, target)) == ops(graph.build())


def test_repeated_text_stays_unexpanded():
    text = string.constant(["x" * 1000])
    graph = graph_of(lambda g, x: g.op("EQUAL", x, g.op("TILE", text, [100])), x=string[1])
    assert ops(fold_constants(graph.build())) == ["TILE", "EQUAL"]

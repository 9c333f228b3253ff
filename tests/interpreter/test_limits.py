import numpy as np
import pytest
from small_graphs import chain, countdown, graph_of

from oneop import Interpreter, InvokeError, PrepareError, f32, i32


def nested(depth, calls=1):
    """Each subgraph calls the next `calls` times; the last negates."""

    def call(graph, x):
        return graph.op("STABLEHLO_COMPOSITE", x, decomposition_subgraph_index=inner)

    inner = graph_of(lambda g, x: g.op("NEG", x), x=f32[1])
    for _ in range(depth):
        inner = graph_of(call, x=f32[1])
    model = inner.build()
    for graph in model.subgraphs[:-1]:
        for _ in range(calls - 1):
            first = graph.operators[0]
            graph.tensors.append(graph.tensors[-1])
            graph.operators.append(type(first)(**{**vars(first), "outputs": [len(graph.tensors) - 1]}))
    return model


def test_max_bytes_counts_the_arena(open_graph):
    interpreter = open_graph(chain(1), max_bytes=10_000)
    with pytest.raises(PrepareError, match=r"for the arena.*above max_bytes of 10,000"):
        interpreter.run(np.zeros((400, 4), np.float32))
    assert interpreter.run(np.zeros((100, 4), np.float32))[0].shape == (100, 4)


def test_max_bytes_counts_folded_constants(open_graph):
    graph = graph_of(lambda g: [g.op("FILL", [1000], 1.0) for _ in range(3)])
    with pytest.raises(PrepareError, match=r"op 2 \(FILL\).*max_bytes"):
        open_graph(graph, max_bytes=10_000)


def test_max_bytes_counts_dynamic_tensors(open_graph):
    interpreter = open_graph(
        graph_of(lambda g, shape: g.op("FILL", shape, 1.0), shape=i32[3]), max_bytes=10_000
    )
    for shape in ([100, 100, 1], [2**31 - 1] * 3):
        with pytest.raises(InvokeError, match=r"op 0 \(FILL\).*max_bytes"):
            interpreter.run(shape)


def test_max_rank():
    with pytest.raises(PrepareError, match="'x' has rank 3, above max_rank of 2"):
        Interpreter(chain(1).build(), max_rank=2).run([[[1]]])


def test_max_depth():
    assert Interpreter(nested(3), max_depth=3).run([1])[0] == -1
    with pytest.raises(PrepareError, match="max_depth of 2"):
        Interpreter(nested(3), max_depth=2).allocate_tensors()


@pytest.mark.parametrize("callee", [0, 1])
def test_recursion_is_refused(callee):
    model = nested(2)
    model.subgraphs[1].operators[0].options.decomposition_subgraph_index = callee
    with pytest.raises(PrepareError, match=f"of subgraph 1: subgraph {callee} calls itself"):
        Interpreter(model).allocate_tensors()


def test_max_iterations_is_counted_afresh_at_each_invoke(open_graph):
    interpreter = open_graph(countdown(), max_iterations=50)
    for _ in range(2):
        assert interpreter.run([50], [1])[0] == 0
        with pytest.raises(InvokeError, match=r"op 0 \(WHILE\).*max_iterations of 50"):
            interpreter.run([1], [0])


def test_calls_that_multiply_count_as_iterations():
    with pytest.raises(InvokeError, match="max_iterations of 1,000"):
        Interpreter(nested(30, calls=2), target="reference", max_iterations=1000).run([1])

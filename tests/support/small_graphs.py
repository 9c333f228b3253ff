"""Small graphs that several test files run."""

import numpy as np

from oneop import GraphBuilder, f32, i32


def graph_of(function, **inputs):
    """A graph with these inputs, whose outputs are what `function(graph, *inputs)` returns."""
    graph = GraphBuilder()
    outputs = function(graph, *(graph.input(name, spec) for name, spec in inputs.items()))
    graph.output(*(outputs if isinstance(outputs, tuple | list) else [outputs]))
    return graph


def floats(*values):
    return np.array(values, np.float32)


def chain(length, spec=f32[-1, 4]):
    """Adds 1 `length` times. The intermediates are named add_0, add_1, and so on."""

    def add_ones(graph, x):
        one = graph.constant("one", floats(1))
        for _ in range(length):
            x = graph.op("ADD", x, one)
        return x

    return graph_of(add_ones, x=spec)


def countdown():
    """Subtracts `step` from `n` while that is positive, and so never ends if `step` is 0."""
    ends = {"n": i32[1], "step": i32[1]}
    positive = graph_of(lambda g, n, step: g.op("GREATER", n, [0]), **ends)
    subtract = graph_of(lambda g, n, step: (g.op("SUB", n, step), step), **ends)
    return graph_of(
        lambda g, *x: g.op("WHILE", *x, cond_subgraph_index=positive, body_subgraph_index=subtract)[0], **ends
    )


def running_total(start=(10, 20)):
    """Adds its input to a resource variable, which CALL_ONCE sets to `start`, and gives the sum."""
    init = GraphBuilder()
    init.op("ASSIGN_VARIABLE", init.op("VAR_HANDLE", shared_name="total"), floats(*start))

    def accumulate(graph, x):
        graph.op("CALL_ONCE", init_subgraph_index=init)
        handle = graph.op("VAR_HANDLE", shared_name="total")
        total = graph.op("ADD", graph.op("READ_VARIABLE", handle, output=f32[2]), x, name="sum")
        graph.op("ASSIGN_VARIABLE", handle, total)
        return total

    return graph_of(accumulate, x=f32[2])

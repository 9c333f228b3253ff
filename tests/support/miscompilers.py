"""Backends that are right on each operator alone, and the models that they get wrong."""

import numpy as np

from oneop import GraphBuilder, Interpreter, f32, load


def chain(*ops, shape=(3, 4)):
    graph = GraphBuilder()
    x = graph.input("x", f32[shape])
    for op in ops:
        x = graph.op(op, x)
    graph.output(x)
    return graph


def fused(content, first="SIN", second="COS"):
    """Whether one feeds the other through a tensor that is no output."""
    model = load(content)
    graph = model.subgraphs[0]
    inner = {x.outputs[0] for x in graph.operators if str(model.op(x)) == first} - set(graph.outputs)
    return any(str(model.op(x)) == second and inner.intersection(x.inputs) for x in graph.operators)


class Miscompiler:
    """Adds 1 to each output of a model that `is_hit`."""

    def __init__(self, is_hit=fused):
        self.is_hit, self.calls = is_hit, 0

    def compile(self, content):
        self.calls += 1
        run, error = Interpreter(model_content=content, target="reference").run, self.is_hit(content)
        return lambda *inputs: [y + np.asarray(error, y.dtype) for y in run(*inputs)]


def ops_of(case):
    model = load(case.content)
    return [str(model.op(operator)) for operator in model.subgraphs[0].operators]

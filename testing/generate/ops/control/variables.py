"""Generators for resource variables.

A variable needs several operators and several turns, so each case is a WHILE whose body is a streaming layer.
"""

import math

import numpy as np

from oneop.schema.builder import Wire
from oneop.schema.enums import Op
from oneop.schema.spec import Spec, i32
from oneop.testing.building.graph_builder import GraphBuilder
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator

from .bodies import TYPES, add, counted_loop


def _handles(graph: GraphBuilder, count: int) -> list[Wire]:
    return [graph.op(Op.VAR_HANDLE, shared_name=f"state_{k}") for k in range(count)]


@generator((Op.READ_VARIABLE, Op.ASSIGN_VARIABLE), *TYPES)
def streaming(d: Draw, op: Op, t: Spec) -> Recipe:
    kind = d.pick("layer", "running_total", "delay", "read_back")
    spec, count = d.quantized(t)[d.shape(most=4100)], d.size("variables", 3, 9)
    steps = d.size("steps", 5, 5)
    d.reserve(0, steps * count * math.prod(spec.shape))
    start = GraphBuilder()
    for handle in _handles(start, count):
        start.op(Op.ASSIGN_VARIABLE, handle, d.constant(spec))
    condition, body, turn, (x,) = counted_loop([spec], steps)
    body.op(Op.CALL_ONCE, init_subgraph_index=start)
    for handle in _handles(body, count):
        old = body.op(Op.READ_VARIABLE, handle, output=spec)
        new = x if kind == "delay" else add(body, old, x)
        body.op(Op.ASSIGN_VARIABLE, handle, new)
        if kind == "read_back":
            new = body.op(Op.READ_VARIABLE, handle, output=spec)
        # What was read before the assignment must not change with it.
        x = new if kind == "running_total" else add(body, old, new)
    body.output(turn, x)
    inputs = [np.zeros(1, np.int32), d.values(spec)]
    return d.recipe(
        Op.WHILE, i32[1], spec, inputs=inputs, cond_subgraph_index=condition, body_subgraph_index=body
    )

"""Generators for the operators that run other subgraphs."""

import math
from typing import Any

import numpy as np

from oneop.kernels.node.attributes import write_attributes
from oneop.schema.enums import Op
from oneop.schema.spec import Spec, boolean, i32
from oneop.testing.building.graph_builder import GraphBuilder
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator

from .bodies import RESULTS, TYPES, counted_loop, graph_on, results


def _arguments(d: Draw, t: Spec) -> list[Spec]:
    return [d.quantized(t)[d.shape(most=4100)]] * d.size("count", 3, 9)


def _function(d: Draw, specs: list[Spec], kind: str, *, nests: bool = False) -> GraphBuilder:
    graph, values = graph_on(specs)
    if nests:
        then, otherwise = (_function(d, specs, "computed") for _ in range(2))
        inner = graph.op(
            Op.IF, [d.boolean()], *values, then_subgraph_index=then, else_subgraph_index=otherwise
        )
        values = list(inner) if isinstance(inner, tuple) else [inner]
    graph.output(*results(d, graph, values, kind))
    return graph


def _branches(d: Draw, op: Op, specs: list[Spec], count: int) -> list[GraphBuilder]:
    # LiteRT gets a branch's repeated result wrong, and crashes on an IF inside a CASE.
    kind, nests = d.pick("results", *RESULTS), op != Op.STABLEHLO_CASE and d.flag("nested", one_in=4)
    return [_function(d, specs, d.choice(kind, kind, "computed"), nests=nests) for _ in range(count)]


@generator(Op.IF, *TYPES)
def if_(d: Draw, op: Op, t: Spec) -> Recipe:
    specs = _arguments(d, t)
    then, otherwise = _branches(d, op, specs, 2)
    inputs = [np.array([d.flag("taken")]), *map(d.values, specs)]
    return d.recipe(
        op, boolean[1], *specs, inputs=inputs, then_subgraph_index=then, else_subgraph_index=otherwise
    )


@generator(Op.STABLEHLO_CASE, *TYPES)
def case(d: Draw, op: Op, t: Spec) -> Recipe:
    specs, count = _arguments(d, t), d.size("branches", 4, 4)
    indices = {"first": 0, "any": d.integer(0, count - 1), "last": count - 1, "beyond": count, "negative": -1}
    inputs = [np.array(indices[d.pick("taken", *indices)], np.int32), *map(d.values, specs)]
    return d.recipe(
        op, i32[()], *specs, inputs=inputs, branch_subgraph_indices=_branches(d, op, specs, count)
    )


@generator(Op.STABLEHLO_COMPOSITE, *TYPES)
def composite(d: Draw, op: Op, t: Spec) -> Recipe:
    specs = _arguments(d, t)
    (body,) = _branches(d, op, specs, 1)
    options: dict[str, Any] = {
        "name": "oneop.generated",
        "composite_attributes": write_attributes({"count": len(specs)}),
    }
    return d.recipe(op, *specs, decomposition_subgraph_index=body, **options)


@generator(Op.WHILE, *TYPES)
def while_(d: Draw, op: Op, t: Spec) -> Recipe:
    specs, kind = _arguments(d, t), d.pick("results", *RESULTS, "repeated", "growing")
    steps = d.number("steps", 3, 0, 1, 2, range(4, 10), range(257, 260))
    d.require(steps >= 0)
    d.reserve(0, steps * len(specs) * math.prod(specs[0].shape) * (steps if kind == "growing" else 1))
    condition, body, count, values = counted_loop(specs, steps)
    if kind == "growing":
        row = d.constant(specs[0][1, *specs[0].shape[1:]])
        values[0] = body.op(Op.CONCATENATION, values[0], row, axis=0)
    else:
        values = results(d, body, values, kind)
    body.output(count, *values)
    inputs = [np.zeros(1, np.int32), *map(d.values, specs)]
    return d.recipe(
        op, i32[1], *specs, inputs=inputs, cond_subgraph_index=condition, body_subgraph_index=body
    )

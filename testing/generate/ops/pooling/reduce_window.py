"""Generators for the reductions over windows."""

import numpy as np

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, boolean, f32, f64, i8, i16, i32, i64, u8
from oneop.testing.building.graph_builder import GraphBuilder
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.features import axis_names
from oneop.testing.generate.search.registry import generator

_TYPES = (f32, f64, i8, u8, i16, i32, i64, boolean)


def _function(d: Draw, t: Spec) -> str:
    return d.pick(
        "reduce_function",
        *(["ALL", "ANY"] if t.type == boolean.type else ["ADD", "MUL", "MINIMUM", "MAXIMUM"]),
    )


def _windows(d: Draw, lengths: list[int]) -> tuple[list[int], list[int], list[int]]:
    """Sizes, strides and dilations that fit."""
    dilations = [d.integer(1, 2) for _ in lengths]
    sizes = [d.integer(1, min((n - 1) // gap + 1, 3)) for n, gap in zip(lengths, dilations, strict=True)]
    return sizes, [d.integer(1, 3) for _ in lengths], dilations


@generator(Op.REDUCE_WINDOW, *_TYPES)
def reduce_window(d: Draw, op: Op, t: Spec) -> Recipe:
    x = t[d.shape(1, 3, usual=7, most=4100)]
    geometry = map(i64.constant, _windows(d, list(x.shape)))
    return d.recipe(op, x, d.constant(t[1]), *geometry, reduce_function=_function(d, t))


@generator(Op.STABLEHLO_REDUCE_WINDOW, f32, i32, boolean)
def stablehlo_reduce_window(d: Draw, op: Op, t: Spec) -> Recipe:
    body, function = GraphBuilder(), _function(d, t)
    name = {"ALL": "LOGICAL_AND", "ANY": "LOGICAL_OR"}.get(function, function)
    body.output(body.op(name, t[1], t[1], output=t[1]))
    x = t[[d.size(name, 5, 1100, least=3) for name in axis_names(d.pick("rank", 1, 2, 3))]]
    spreads, padding = d.rng.integers(1, 3, len(x.shape)), d.rng.integers(-1, 3, (len(x.shape), 2))
    sizes, strides, dilations = _windows(d, ((np.array(x.shape) - 1) * spreads + 1 + padding.sum(1)).tolist())
    return d.recipe(
        op,
        x,
        d.constant(t[1]),
        window_dimensions=sizes,
        window_strides=strides,
        window_dilations=dilations,
        base_dilations=spreads,
        padding=padding.ravel(),
        body_subgraph_index=body,
    )

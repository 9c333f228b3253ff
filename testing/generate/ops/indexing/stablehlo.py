"""Generators for StableHLO's gather and scatter."""

import math
from dataclasses import dataclass

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, boolean, f16, f64, u32
from oneop.schema.values import Array, Shape
from oneop.testing.building.graph_builder import GraphBuilder
from oneop.testing.generate.ops.movement.operands import COMMON_TYPES, indices, mixed
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator

_COMBINERS = (Op.STABLEHLO_ADD, Op.STABLEHLO_MULTIPLY, Op.STABLEHLO_MAXIMUM, Op.STABLEHLO_MINIMUM)


@dataclass(frozen=True)
class _Layout:
    starts: Array
    vector_axis: int
    addressed: list[int]
    dropped: list[int]
    window_axes: list[int]
    window: list[int]
    shape: list[int]  # of all the windows


def _layout(d: Draw, operand: Shape, name: str) -> _Layout:
    """LiteRT needs every list to have a value, so one axis at least is dropped and one is kept."""
    rank, batch = len(operand), list(d.small_shape(1, 2, largest=3))
    dropped = sorted(d.rng.permutation(rank)[: d.integer(1, rank - 1)].tolist())
    addressed = d.rng.permutation(rank)[: d.integer(1, rank)].tolist()
    window = [1 if axis in dropped else d.integer(1, size) for axis, size in enumerate(operand)]
    kept = [size for axis, size in enumerate(window) if axis not in dropped]
    window_axes = sorted(d.rng.permutation(len(batch) + len(kept))[: len(kept)].tolist())
    vector_axis = d.integer(0, len(batch))
    starts = d.rng.integers(-1, max(operand), [*batch[:vector_axis], len(addressed), *batch[vector_axis:]])
    for axis, size in zip(window_axes, kept, strict=True):
        batch.insert(axis, size)
    d.reserve(math.prod(batch))
    return _Layout(indices(d, starts, name), vector_axis, addressed, dropped, window_axes, window, batch)


@generator(Op.STABLEHLO_GATHER, *COMMON_TYPES, f16, boolean)
def gather(d: Draw, op: Op, t: Spec) -> Recipe:
    x = t[d.shape(min_rank=2, most=1100)]
    layout = _layout(d, x.shape, "start_indices")
    return mixed(
        d,
        op,
        x,
        layout.starts,
        offset_dims=layout.window_axes,
        collapsed_slice_dims=layout.dropped,
        start_index_map=layout.addressed,
        index_vector_dim=layout.vector_axis,
        slice_sizes=layout.window,
    )


@generator(Op.STABLEHLO_SCATTER, *COMMON_TYPES, u32, f16, f64)
def scatter(d: Draw, op: Op, t: Spec) -> Recipe:
    x, computation = t[d.shape(min_rank=2, most=1100)], GraphBuilder("update")
    layout, combiner = _layout(d, x.shape, "scatter_indices"), d.pick("combiner", None, *_COMBINERS)
    old, new = computation.input("old", t[()]), computation.input("new", t[()])
    computation.output(new if combiner is None else computation.op(combiner, old, new, output=t[()]))
    return mixed(
        d,
        op,
        x,
        layout.starts,
        t[layout.shape],
        wide=False,
        update_window_dims=layout.window_axes,
        inserted_window_dims=layout.dropped,
        scatter_dims_to_operand_dims=layout.addressed,
        index_vector_dim=layout.vector_axis,
        update_computation_subgraph_index=computation,
    )

"""Operators that read rows of a table, and DENSIFY."""

import math

import numpy as np

from oneop.kernels.builtin import formula, kernel, prepare
from oneop.kernels.node import Node
from oneop.kernels.numerics.dynamic_range import signed
from oneop.kernels.operand import Operand, require
from oneop.kernels.ops.copying import check_indices
from oneop.kernels.ops.linear.plans import SIGNED_WEIGHTS, channel_scales
from oneop.kernels.ops.versions import all_of, any_of, has_scale_for_each, has_type, is_per_channel
from oneop.kernels.steps import Copy, Steps
from oneop.kernels.types import ANY, EIGHT_BIT, FLOAT32, FLOATS, INT32, STRING, SUB_BYTE
from oneop.schema.enums import CombinerType, Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape


@dataclass(frozen=True, eq=False)
class Embedding:
    table: str  # its name
    # To dequantize the rows: each of shape [rows, blocks in a row, 1].
    scales: Array | None = None
    zero_points: Array | None = None


@dataclass(frozen=True)
class SparseEmbedding:
    table: str  # its name
    bags: Shape  # each of which combines the rows that are looked up for it
    combiner: CombinerType


@prepare(
    Op.EMBEDDING_LOOKUP,
    inputs=("indices", "table"),
    data="table",
    versions={
        4: any_of(
            has_type("table", Type.INT4), all_of(is_per_channel("table"), has_scale_for_each("table", 0))
        ),
        5: Type.INT2,
    },
    operand_types={"indices": INT32},
    example="i32[2], table=f32[4, 3]",
)
def embedding_lookup(node: Node) -> Embedding:
    ids, table = node.inputs
    _check(ids, table)
    quantization = table.quantization
    needs_floats = quantization and (table.type in SUB_BYTE or not quantization.per_tensor)
    type = node.declared_type(Type.FLOAT32 if needs_floats else table.type)
    # Between INT8 and UINT8, LiteRT copies the bytes.
    converts = type != table.type and (
        (type in FLOATS and table.type not in FLOATS) or {type, table.type} == EIGHT_BIT
    )
    node.output((ids.size, *table.shape[1:]), type if converts else table)
    if type not in FLOATS:
        require(
            not quantization or quantization.per_tensor, f"{table} has {quantization}, so it gives floats"
        )
    if type not in FLOATS or table.type in FLOATS:
        return Embedding(table.name)
    table.require_type(*SIGNED_WEIGHTS, Type.UINT8)
    node.outputs[0].require_type(Type.FLOAT32, Type.FLOAT16)
    if quantization and quantization.block_size:
        blocks = (table.shape[0], -1, 1)
        return Embedding(
            table.name, quantization.scales.reshape(blocks), quantization.zero_points.reshape(blocks)
        )
    scales = channel_scales(table, table.shape[0]).astype(np.float32)
    require(
        quantization and (quantization.per_tensor or quantization.axis == 0),
        f"{table} must have its scales along axis 0; it has {quantization}",
    )
    table.require_symmetric()
    return Embedding(table.name, scales.reshape(-1, 1, 1))


@formula(Op.EMBEDDING_LOOKUP, ANY)
def look_up(plan: Embedding, ids: Array, table: Array) -> Array:
    check_indices(ids, len(table), repr(plan.table))
    if plan.scales is None:
        return np.asarray(table[ids])
    blocks = signed(table[ids]).reshape(len(ids), plan.scales.shape[1], -1).astype(np.float32)
    if plan.zero_points is not None:
        blocks -= plan.zero_points[ids]
    return np.asarray(blocks * plan.scales[ids])


@prepare(
    Op.EMBEDDING_LOOKUP_SPARSE,
    inputs=("ids", "indices", "dense_shape", "weights", "table"),
    data="table",
    operand_types={"ids": INT32, "indices": INT32, "dense_shape": INT32},
    example="i32[2], indices=i32[2, 2], dense_shape=[2, 2], weights=f32[2], table=f32[4, 3]",
)
def embedding_lookup_sparse(node: Node) -> SparseEmbedding:
    ids, positions, dense_shape, weights, table = node.inputs
    _check(ids, table)
    dense_shape.require_rank(1)
    require(0 < dense_shape.size <= node.limits.max_rank, f"{dense_shape} must hold 1 to max_rank sizes")
    positions.require_shape(ids.size, dense_shape.size)
    weights.require_type(Type.FLOAT32)
    weights.require_shape(ids.size)
    combiner = node.options.combiner
    require(combiner in list(CombinerType), f"combiner must be SUM, MEAN or SQRTN; got {combiner}")
    node.limits.check_shape((ids.size, *table.shape[1:]), 4, "the rows that are looked up")
    bags = tuple(node.integers(dense_shape)[:-1])
    node.output((*bags, *table.shape[1:]), table)
    return SparseEmbedding(table.name, bags, combiner)


@formula(Op.EMBEDDING_LOOKUP_SPARSE, FLOAT32)
def combine(
    plan: SparseEmbedding, ids: Array, positions: Array, dense_shape: Array, weights: Array, table: Array
) -> Array:
    check_indices(ids, len(table), repr(plan.table))
    bags = np.zeros(len(ids), np.int64)
    for axis, size in enumerate(plan.bags):
        check_indices(positions[:, axis], size, f"axis {axis} of the dense shape")
        bags = bags * size + positions[:, axis]
    rows = table.reshape(len(table), math.prod(table.shape[1:]))
    sums = np.zeros((math.prod(plan.bags), rows.shape[1]), np.float32)
    np.add.at(sums, bags, rows[ids] * weights[:, None])
    if plan.combiner != CombinerType.SUM:
        is_mean, totals = plan.combiner == CombinerType.MEAN, np.zeros(len(sums), np.float32)
        np.add.at(totals, bags, weights if is_mean else weights * weights)
        used = np.unique(bags)
        sums[used] /= (totals if is_mean else np.sqrt(totals))[used, None]
    return sums


def _check(ids: Operand, table: Operand) -> None:
    ids.require_rank(1)
    table.require_least_rank(2)


@prepare(Op.DENSIFY, inputs=("input",), example="f32[2, 2].constant([0, 1, 0, 2]).sparse()")
def densify(node: Node) -> None:
    (x,) = node.inputs
    node.output(x.shape, x, x.quantization)


@kernel(Op.DENSIFY, ANY - STRING, view=True)
def already_dense(plan: None, x: Array, out: Array) -> Steps:
    """Sparse constants are expanded when the model is loaded."""
    return [Copy(x, out)]

"""Operators that compare values and answer with positions."""

import numpy as np

from oneop.kernels.builtin import formula, kernel, prepare
from oneop.kernels.node import DynamicOutput, Node
from oneop.kernels.numerics.reductions import Reducer, working_float
from oneop.kernels.operand import require
from oneop.kernels.ops.copying import one_integer
from oneop.kernels.ops.versions import any_of, has_type
from oneop.kernels.steps import Steps
from oneop.kernels.types import BOOL, FLOATS, INDICES, INT32, NUMBERS, STRING
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array, integer_range


@dataclass(frozen=True)
class ArgExtreme:
    axis: int
    reducer: Reducer


@dataclass(frozen=True)
class TopK:
    k: int


@dataclass(frozen=True, eq=False)
class Buckets:
    boundaries: Array  # in the type in which values are compared


def _index_type(type: Type, option: str) -> Type:
    require(type in INDICES, f"{option} must be INT32 or INT64; got {type}")
    return type


def _comparable(x: Array) -> Array:
    """NumPy does not order bfloat16's NaN as it does its own."""
    return x if x.dtype.kind in "biuO" else x.astype(working_float(x.dtype), copy=False)


@prepare(
    Op.ARG_MAX,
    Op.ARG_MIN,
    inputs=("input", "axis"),
    defaults={"output_type": Type.INT32},
    versions={3: Type.BOOL, 2: Type.INT8},
    type_options={"output": "output_type"},
    operand_types={"axis": INDICES},
    example="f32[2, 3], axis=1",
)
def arg_extreme(node: Node) -> ArgExtreme:
    x, position = node.inputs
    type = _index_type(node.options.output_type, "output_type")
    axis = x.axis(one_integer(node, position, [type]))
    require(x.shape[axis], f"axis {axis} of {x} is empty, so it has no extreme")
    node.output(x.shape[:axis] + x.shape[axis + 1 :], type)
    return ArgExtreme(axis, Reducer.MAX if node.op == Op.ARG_MAX else Reducer.MIN)


@formula((Op.ARG_MAX, Op.ARG_MIN), NUMBERS | BOOL)
def first_extreme(plan: ArgExtreme, x: Array, axis: Array) -> Array:
    """NaN loses to any number."""
    x = _comparable(x)
    return np.asarray((x == plan.reducer.ufunc.reduce(x, plan.axis, keepdims=True)).argmax(plan.axis))


@prepare(
    Op.TOPK_V2,
    inputs=("input", "k"),
    outputs=("values", "indices"),
    versions={3: any_of(*(has_type(name, Type.INT16) for name in ("input", "k", "indices"))), 2: Type.INT8},
    operand_types={"k": INT32 | {Type.INT16}},
    example="f32[2, 5], k=3",
)
def top_k(node: Node) -> TopK:
    x, count = node.inputs
    x.require_least_rank(1)
    declared = node.declared[1] if len(node.declared) > 1 else None
    type = declared.type if declared else Type.INT32
    require(type in INDICES | {Type.INT16}, f"the indices {declared} must be INT16, INT32 or INT64")
    k, length = max(one_integer(node, count, [x, type]), 0), x.shape[-1]
    require(k <= length, f"k is {k}, but the rows of {x} hold {length} values")
    require(not k or length <= integer_range(type)[1], f"{type} cannot index the rows of {x}")
    for like in (x, type):
        node.output((*x.shape[:-1], k), like)
    return TopK(k)


@formula(Op.TOPK_V2, NUMBERS, outputs=2)
def largest(plan: TopK, x: Array, count: Array) -> tuple[Array, Array]:
    """Equal values keep their order, and NaN comes last."""
    rows = x.reshape(-1, x.shape[-1])
    reversed_order = ~rows if x.dtype.kind in "iu" else -_comparable(rows)
    indices = np.argsort(reversed_order, kind="stable")[:, : plan.k]
    return np.take_along_axis(rows, indices, 1), indices


@prepare(
    Op.UNIQUE,
    inputs=("input",),
    outputs=("values", "indices"),
    type_options={"indices": "idx_out_type"},
    example="i32[5]",
)
def unique(node: Node) -> None:
    (x,) = node.inputs
    x.require_rank(1)
    node.dynamic_output(x)
    node.output(x.shape, _index_type(node.options.idx_out_type, "idx_out_type"))


@kernel(Op.UNIQUE, NUMBERS | BOOL | STRING)
def distinct(plan: None, x: Array, values: DynamicOutput, positions: Array) -> Steps:
    def run() -> None:
        _, first, inverse = np.unique(_comparable(x), return_index=True, return_inverse=True, equal_nan=False)
        by_first_use = np.argsort(first)
        values.store(x[first[by_first_use]])
        positions[...] = np.argsort(by_first_use)[inverse]

    return [run]


@prepare(Op.BUCKETIZE, inputs=("input",), example="f32[4], boundaries=[0.0, 1.0, 10.0]")
def bucketize(node: Node) -> Buckets:
    (x,) = node.inputs
    # LiteRT compares even 64-bit integers in float32.
    precision = working_float(x.dtype) if x.type in FLOATS else np.float32
    boundaries = np.array(node.options.boundaries, np.float32).astype(precision)
    require(
        np.array_equal(boundaries, np.sort(boundaries)),
        f"boundaries must be numbers in rising order; got {boundaries}",
    )
    node.output(x.shape, Type.INT32)
    return Buckets(boundaries)


@formula(Op.BUCKETIZE, NUMBERS)
def bucket(plan: Buckets, x: Array) -> Array:
    return np.asarray(np.searchsorted(plan.boundaries, x.astype(plan.boundaries.dtype), "right"))

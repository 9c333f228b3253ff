"""Operators that read or write at indices which a tensor holds."""

import math

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.machine.scratch import is_constant
from oneop.kernels.node import Node
from oneop.kernels.operand import Operand, require, same_type
from oneop.kernels.ops.copying import check_indices, integer_list, one_integer
from oneop.kernels.ops.versions import has_option, has_type
from oneop.kernels.plan import Parameters, Plan
from oneop.kernels.steps import Copy, Steps
from oneop.kernels.types import BOOL, COMPLEX, FLOAT8, INDICES, INT32, NUMBERS, QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape

_INDEX_TYPES = INDICES | QUANTIZED | {Type.UINT16, Type.UINT32}


@dataclass(frozen=True)
class Gather(Plan):
    """The table as four axes. Each batch has its own indices, which pick among the rows."""

    batches: int
    outer: int
    rows: int
    inner: int
    name: str

    def parameters(self) -> Parameters:
        return {
            "batches": self.batches,
            "outer_size": self.outer,
            "rows": self.rows,
            "inner_size": self.inner,
        }


@dataclass(frozen=True)
class Rows:
    """A tensor seen as a matrix, with a row for each index into its leading axes."""

    leading: Shape
    count: int  # of the index vectors
    width: int
    name: str

    def find(self, indices: Array) -> Array:
        """The row that each index vector names."""
        vectors, rows = indices.reshape(self.count, len(self.leading)), np.zeros(self.count, np.intp)
        for axis, size in enumerate(self.leading):
            check_indices(vectors[:, axis], size, f"axis {axis} of {self.name!r}")
            rows = rows * size + vectors[:, axis].astype(np.intp)
        return rows


@dataclass(frozen=True)
class OneHot(Plan):
    outer: int
    depth: int
    inner: int

    def parameters(self) -> Parameters:
        return {"outer_size": self.outer, "depth": self.depth, "inner_size": self.inner}


@prepare(
    Op.GATHER,
    inputs=("input", "indices"),
    versions={
        8: FLOAT8,
        7: Type.INT4,
        6: has_type("indices", Type.INT16),
        5: has_option("batch_dims"),
        4: Type.INT16,
        3: Type.BOOL,
        2: Type.INT8,
    },
    operand_types={"indices": INDICES | {Type.INT16}},
    example="f32[4, 3], indices=i32[2], axis=0",
)
def gather(node: Node) -> Gather:
    (x, indices), given = node.inputs, node.options.batch_dims
    indices.require_type(*_INDEX_TYPES)
    axis, shared = x.axis(node.options.axis), given + indices.rank if given < 0 else given
    require(
        0 <= shared <= min(axis, indices.rank) and x.shape[:shared] == indices.shape[:shared],
        f"{x} and {indices} do not share batch_dims of {given} before axis {axis}",
    )
    node.output((*x.shape[:axis], *indices.shape[shared:], *x.shape[axis + 1 :]), x)
    batches, outer, inner = map(math.prod, (x.shape[:shared], x.shape[shared:axis], x.shape[axis + 1 :]))
    return Gather(batches, outer, x.shape[axis], inner, x.name)


@kernel(Op.GATHER)
def take_rows(plan: Gather, x: Array, indices: Array, out: Array) -> Steps:
    table = x.reshape(plan.batches, plan.outer, plan.rows, plan.inner)
    picks, result = indices.reshape(plan.batches, -1), out.reshape(plan.batches, plan.outer, -1, plan.inner)
    if is_constant(indices) and indices.size == 1 and 0 <= (row := int(picks[0, 0])) < plan.rows:
        return [Copy(table[:, :, row : row + 1], result)]

    def take() -> None:
        check_indices(picks, plan.rows, repr(plan.name))
        if plan.batches == 1:
            # The default mode would buffer the result.
            table.take(picks[0].astype(np.intp, copy=False), 2, result, "clip")
        else:
            result[...] = table[np.arange(plan.batches)[:, None], :, picks].swapaxes(1, 2)

    return [take]


def _rows(node: Node, indices: Operand, shape: Shape, name: str) -> tuple[Rows, Shape]:
    """The plan for vectors along the last axis of `indices`, and the shape of all that they name."""
    indices.require_type(*_INDEX_TYPES)
    require(
        indices.rank and indices.shape[-1] <= len(shape),
        f"the last axis of {indices} must hold indices into {name!r} of shape {list(shape)}",
    )
    *batch, length = indices.shape
    node.limits.check_bytes(8 * math.prod(batch), f"looking up {indices}")
    return Rows(shape[:length], math.prod(batch), math.prod(shape[length:]), name), (*batch, *shape[length:])


@prepare(
    Op.GATHER_ND,
    inputs=("input", "indices"),
    versions={6: FLOAT8, 5: Type.BOOL, 4: has_type("indices", Type.INT16), 3: Type.INT16, 2: Type.STRING},
    operand_types={"indices": INDICES | {Type.INT16}},
    example="f32[4, 3], indices=i32[5, 2]",
)
def gather_nd(node: Node) -> Rows:
    x, indices = node.inputs
    plan, shape = _rows(node, indices, x.shape, x.name)
    node.output(shape, x)
    return plan


@kernel(Op.GATHER_ND)
def take_slices(plan: Rows, x: Array, indices: Array, out: Array) -> Steps:
    table, result = x.reshape(-1, plan.width), out.reshape(-1, plan.width)
    return [lambda: table.take(plan.find(indices), 0, result, "clip")]


@prepare(
    Op.SCATTER_ND,
    inputs=("indices", "updates", "shape"),
    data="updates",
    operand_types={"indices": INT32, "shape": INT32},
    example="indices=i32[2, 1], updates=f32[2], shape=[4]",
)
def scatter_nd(node: Node) -> Rows:
    indices, updates, sizes = node.inputs
    out = node.output(integer_list(node, sizes), updates)
    plan, shape = _rows(node, indices, out.shape, out.name)
    updates.require_shape(*shape)
    return plan


@kernel(Op.SCATTER_ND, NUMBERS | COMPLEX | BOOL)
def sum_slices(plan: Rows, indices: Array, updates: Array, sizes: Array, out: Array) -> Steps:
    result, slices = out.reshape(-1, plan.width), updates.reshape(-1, plan.width)
    return [Copy(np.zeros((), out.dtype), out), lambda: np.add.at(result, plan.find(indices), slices)]


@prepare(
    Op.SPARSE_TO_DENSE,
    inputs=("indices", "shape", "values", "default_value"),
    data="values",
    versions={3: (Type.INT8, Type.UINT8), 2: Type.INT64},
    operand_types={"indices": INDICES, "shape": INDICES},
    example="indices=i32[2], shape=[4], values=f32[2], default_value=0.0",
)
def sparse_to_dense(node: Node) -> Rows:
    indices, sizes, values, default = node.inputs
    indices.require_type(*_INDEX_TYPES)
    indices.require_rank(0, 1, 2)
    count, length = indices.shape if indices.rank == 2 else (indices.size, 1)
    require(values.shape in ((), (count,)), f"{values} must be a scalar, or hold {count} values")
    default.require_single()
    node.limits.check_bytes(8 * count, f"looking up {indices}")
    out = node.output(integer_list(node, sizes, length), same_type(values, default))
    return Rows(out.shape, count, 1, out.name)


@kernel(Op.SPARSE_TO_DENSE)
def put_values(plan: Rows, indices: Array, sizes: Array, values: Array, default: Array, out: Array) -> Steps:
    return [Copy(default.reshape(()), out), lambda: out.put(plan.find(indices), values)]


@prepare(
    Op.ONE_HOT,
    inputs=("indices", "classes", "on_value", "off_value"),
    data="on_value",
    defaults={"axis": -1},
    operand_types={"indices": INDICES, "classes": INDICES},
    example="i32[2], classes=3, on_value=1.0, off_value=0.0",
)
def one_hot(node: Node) -> OneHot:
    indices, classes, on, off = node.inputs
    indices.require_type(*_INDEX_TYPES)
    on.require_single()
    off.require_single()
    axis, depth = indices.axis(node.options.axis, added=1), one_integer(node, classes)
    before, after = indices.shape[:axis], indices.shape[axis:]
    node.output((*before, depth, *after), same_type(on, off))
    return OneHot(math.prod(before), depth, math.prod(after))


@kernel(Op.ONE_HOT)
def mark_classes(plan: OneHot, indices: Array, depth: Array, on: Array, off: Array, out: Array) -> Steps:
    result = out.reshape(plan.outer, plan.depth, plan.inner)

    def mark() -> None:
        classes = indices.reshape(plan.outer, plan.inner).astype(np.int32)  # LiteRT drops the high bits too
        outer, inner = np.nonzero((classes >= 0) & (classes < plan.depth))
        result[outer, classes[outer, inner], inner] = on.reshape(1)

    return [Copy(off.reshape(()), out), mark]

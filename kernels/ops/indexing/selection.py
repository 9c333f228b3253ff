"""Operators that choose values by a condition, or by whether they are on a diagonal."""

import numpy as np

from oneop.kernels.builtin import formula, kernel, prepare
from oneop.kernels.node import Node
from oneop.kernels.operand import broadcast, require, same_type
from oneop.kernels.ops.copying import copy_unless_shared
from oneop.kernels.ops.versions import has_type
from oneop.kernels.steps import Copy, Steps
from oneop.kernels.types import BOOL, COMPLEX, FLOAT32, INDICES, NUMBERS, QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.values import Array, Shape

# LiteRT reads any other type as float32.
_DIAGONAL_TYPES = FLOAT32 | QUANTIZED | INDICES | {Type.UINT32}


def _has_5d_operand(node: Node) -> bool:
    return any(operand and operand.rank == 5 for operand in node.operands)


@prepare(
    Op.SELECT,
    inputs=("condition", "on_true", "on_false"),
    data="on_true",
    versions={3: _has_5d_operand},
    example="boolean[3], on_true=f32[3], on_false=f32[3]",
)
@prepare(
    Op.SELECT_V2,
    inputs=("condition", "on_true", "on_false"),
    data="on_true",
    example="boolean[2, 1], on_true=f32[2, 3], on_false=0.0",
)
def select(node: Node) -> Shape:
    """The plan is the shape in which the condition broadcasts against the values."""
    (condition, x, y), declared = node.inputs, node.declared_output()
    condition.require_type(Type.BOOL)
    same_type(x, y)
    is_single = condition.size == x.size == y.size == 1
    if node.op == Op.SELECT and not is_single:
        y.require_shape(*x.shape)
        require(
            condition.shape in (x.shape, x.shape[:1], ()),
            f"{condition} must be a scalar, match {x}, or match its first axis",
        )
        node.output(x.shape, x)
        return (*condition.shape, *[1] * (x.rank - condition.rank))
    shape = broadcast(condition.shape, x.shape, y.shape)
    if is_single and node.key is not None and declared and declared.size == 1:
        shape = declared.shape  # LiteRT leaves it to the file whether one value is a scalar
    node.output(shape, x)
    return condition.shape


@formula((Op.SELECT, Op.SELECT_V2), in_place=(1, 2))
def choose(shape: Shape, condition: Array, x: Array, y: Array) -> Array:
    return np.where(condition.reshape(shape), x, y)


@prepare(
    Op.WHERE,
    inputs=("condition",),
    versions={2: lambda node: not has_type("condition", Type.BOOL)(node)},
    example="boolean[2, 3]",
)
def where(node: Node) -> None:
    (condition,) = node.inputs
    count = np.count_nonzero(node.values(condition, [Type.INT64]) != 0)
    node.output((int(count), condition.rank), Type.INT64)


@formula(Op.WHERE, NUMBERS | COMPLEX | BOOL)
def true_coordinates(plan: None, condition: Array) -> Array:
    return np.argwhere(condition != 0)


@prepare(Op.MATRIX_DIAG, inputs=("diagonal",), example="f32[3]")
def matrix_diag(node: Node) -> None:
    (diagonal,) = node.inputs
    diagonal.require_least_rank(1)
    node.output((*diagonal.shape, diagonal.shape[-1]), diagonal)


@kernel(Op.MATRIX_DIAG, _DIAGONAL_TYPES)
def diagonal_on_zeros(plan: None, diagonal: Array, out: Array) -> Steps:
    # The code 0 even where it is not the zero point, as in LiteRT.
    return [Copy(np.zeros((), out.dtype), out), _to_diagonals(diagonal, out)]


@prepare(Op.MATRIX_SET_DIAG, inputs=("input", "diagonal"), example="f32[3, 3], diagonal=f32[3]")
def matrix_set_diag(node: Node) -> None:
    x, diagonal = node.inputs
    x.require_least_rank(2)
    diagonal.require_shape(*x.shape[:-2], min(x.shape[-2:]))
    node.output(x.shape, same_type(x, diagonal))


@kernel(Op.MATRIX_SET_DIAG, _DIAGONAL_TYPES, in_place=(0,))
def diagonal_on_matrix(plan: None, x: Array, diagonal: Array, out: Array) -> Steps:
    return [*copy_unless_shared(x, out), _to_diagonals(diagonal, out)]


def _to_diagonals(values: Array, out: Array) -> Copy:
    places = out.reshape(*out.shape[:-2], -1)[..., :: out.shape[-1] + 1]
    return Copy(values, places[..., : values.shape[-1]])

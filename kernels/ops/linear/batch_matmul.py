"""BATCH_MATMUL: products of the last two axes, with the others broadcast."""

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.machine.scratch import scratch
from oneop.kernels.node import Node
from oneop.kernels.numerics.dynamic_range import exact_type
from oneop.kernels.operand import Operand, broadcast, require
from oneop.kernels.ops import delegation, ranges
from oneop.kernels.plan import Parameters, Plan
from oneop.kernels.registry.op_definition import ResultRange
from oneop.kernels.steps import Steps
from oneop.kernels.types import FLOATS, QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .arithmetic import dynamic_range_sum, float_sum, integer_sum
from .checks import check_ordered_work
from .gemm import GemmOperands, accumulate_matrices, gemm
from .plans import SIGNED_WEIGHTS, UNBOUNDED, Arithmetic, Dequantization
from .versions import ASYMMETRIC_DYNAMIC_RANGE


@dataclass(frozen=True)
class BatchMatMul(Plan):
    """The second operand plays the part of the weights, even if it is not constant."""

    adj_x: bool
    adj_y: bool
    depth: int
    arithmetic: Arithmetic | None  # None: int32 sums of the stored int8 codes, whatever their zero points

    def parameters(self) -> Parameters:
        if self.arithmetic is None:
            return {"depth": self.depth, "input_offset": 0, "weights_offset": 0, "output_offset": 0}
        return {"depth": self.depth, **self.arithmetic.parameters()}


def _result_range(node: Node) -> ResultRange:
    return ranges.weighted(over=(-1 if node.options.adj_y else -2,))(node)


@prepare(
    Op.BATCH_MATMUL,
    inputs=("input", "weights"),
    versions={3: Type.INT16, 2: Type.INT8, 4: ASYMMETRIC_DYNAMIC_RANGE},
    result_range=_result_range,
    example="f32[2, 3, 4], weights=f32[2, 4, 5]",
    macs=lambda plan, node: node.outputs[0].size * plan.depth,
    is_sum=True,
)
def batch_matmul(node: Node) -> BatchMatMul:
    (x, y), options = node.inputs, node.options
    for operand in (x, y):
        operand.require_least_rank(2)
    rows, depth = _matrix_shape(x, options.adj_x)
    other_depth, columns = _matrix_shape(y, options.adj_y)
    require(depth == other_depth, f"{x} has rows of {depth} values, but {y} has columns of {other_depth}")
    shape = (*broadcast(x.shape[:-2], y.shape[:-2]), rows, columns)
    usual = Type.INT32 if x.type == Type.INT8 and not x.quantization else x.type
    is_raw = x.type == y.type == Type.INT8 and node.declared_type(usual) == Type.INT32
    out = node.output(shape, Type.INT32 if is_raw else x)
    arithmetic = None if is_raw else _arithmetic(node, out)
    check_ordered_work(node, arithmetic, out.size * depth)
    return BatchMatMul(options.adj_x, options.adj_y, depth, arithmetic)


def _matrix_shape(operand: Operand, is_transposed: bool) -> tuple[int, int]:
    rows, columns = operand.shape[-2:]
    return (columns, rows) if is_transposed else (rows, columns)


def _arithmetic(node: Node, out: Operand) -> Arithmetic:
    x, y = node.inputs
    if x.type in FLOATS and y.type in FLOATS:
        return float_sum(node, x, y, None, UNBOUNDED)
    if y.quantization and not y.quantization.per_tensor:
        axis = y.rank - (2 if node.options.adj_y else 1)
        require(
            y.quantization.axis == axis,
            f"{y} must have its scales along axis {axis}; it has {y.quantization}",
        )
    if x.type in FLOATS:
        y.require_type(Type.FLOAT32, *SIGNED_WEIGHTS)
        symmetric = not node.options.asymmetric_quantize_inputs
        order = Dequantization.ONE_SCALE if symmetric else Dequantization.FLOAT_OFFSET
        return dynamic_range_sum(y, None, out, symmetric=symmetric, bounds=UNBOUNDED, dequantization=order)
    y.require_type(x.type, *SIGNED_WEIGHTS)
    node.offer(delegation.batch_matmul)
    return integer_sum(node, x, y, None, out, weight_zero_point=y.zero_point)


@kernel(Op.BATCH_MATMUL, FLOATS | QUANTIZED)
def matmul(plan: BatchMatMul, x: Array, y: Array, out: Array) -> Steps:
    x, y = x.mT if plan.adj_x else x, y.mT if plan.adj_y else y
    if plan.arithmetic:
        return gemm(
            plan.arithmetic, accumulate_matrices, x, y, None, out, depth_axes=(-2,), row_axes=x.ndim - 1
        )
    sums = scratch(out.shape, exact_type(128 * 128 * x.shape[-1]))
    return [
        *accumulate_matrices(GemmOperands(x, y, sums)),
        lambda: np.copyto(out, sums.astype(np.int64), "unsafe"),
    ]

"""Elementwise operators on quantized tensors whose results are in a LUT."""

from oneop.kernels.jit.codegen.language import Memory
from oneop.kernels.jit.codegen.values import DType
from oneop.kernels.jit.expressions.bound import Function
from oneop.kernels.jit.expressions.tables import TableLookup, table_reader
from oneop.kernels.jit.fusion.roles import Tensor, elementwise
from oneop.kernels.machine.scratch import private
from oneop.kernels.node import Node
from oneop.kernels.numerics.lut import Lookup, all_codes
from oneop.kernels.ops.elementwise.quantized_binary import QuantizedBinary
from oneop.kernels.ops.elementwise.squared_difference import QuantizedSquaredDifference
from oneop.kernels.registry import Kernel, for_reference_kernels
from oneop.kernels.types import EIGHT_BIT, QUANTIZED
from oneop.schema.enums import Op


def unary(plan: Lookup, *tensors: Tensor) -> Function:
    return table_reader(plan.table)


@for_reference_kernels
def _compile_lookups(plain: Kernel) -> None:
    if plain.plan is Lookup:
        elementwise(plain.op, QUANTIZED, plan=Lookup)(unary)


def _is_irregular(plan: QuantizedBinary, node: Node) -> bool:
    """The usual SQUARED_DIFFERENCE is faster as arithmetic."""
    return not isinstance(plan, QuantizedSquaredDifference)


@elementwise((Op.SQUARED_DIFFERENCE, Op.PRELU), EIGHT_BIT, plan=QuantizedBinary, when=_is_irregular)
def tabulated(plan: QuantizedBinary, a: Tensor, b: Tensor, out: Tensor) -> Function:
    return table_of_pairs(plan, a.dtype, out.dtype)


def table_of_pairs(plan: QuantizedBinary, operands: DType, result: DType) -> Function:
    codes = all_codes(operands)
    table = plan(codes[:, None], codes)
    return TableLookup(Memory(private((table.size,), result, table.ravel())))

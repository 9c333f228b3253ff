"""EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER and GREATER_EQUAL."""

from functools import partial

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.node import Node
from oneop.kernels.numerics.lut import centred_codes, unsigned
from oneop.kernels.operand import Operand, broadcast, same_type
from oneop.kernels.plan import Parameters, Plan
from oneop.kernels.steps import Steps
from oneop.kernels.types import BOOL, NUMBERS, STRING
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .quantized_binary import EXAMPLE, OPERANDS

_UFUNCS: dict[Op | str, np.ufunc] = {
    Op.EQUAL: np.equal,
    Op.NOT_EQUAL: np.not_equal,
    Op.LESS: np.less,
    Op.LESS_EQUAL: np.less_equal,
    Op.GREATER: np.greater,
    Op.GREATER_EQUAL: np.greater_equal,
}
_EQUALITIES = (Op.EQUAL, Op.NOT_EQUAL)


@dataclass(frozen=True, eq=False)
class ComparisonPlan(Plan):
    op: Op | str
    levels: tuple[Array, Array] | None  # for quantized operands, a LUT each from codes to what is compared

    def parameters(self) -> Parameters:
        if self.levels is None:
            return {}
        return {f"{name}_table": table.copy() for name, table in zip(OPERANDS, self.levels, strict=True)}


@prepare(Op.EQUAL, inputs=OPERANDS, versions={5: Type.INT16, 3: Type.STRING, 2: Type.INT8}, example=EXAMPLE)
@prepare(
    Op.NOT_EQUAL, inputs=OPERANDS, versions={4: Type.INT16, 3: Type.STRING, 2: Type.INT8}, example=EXAMPLE
)
@prepare(Op.LESS, Op.GREATER_EQUAL, inputs=OPERANDS, versions={3: Type.INT16, 2: Type.INT8}, example=EXAMPLE)
@prepare(Op.GREATER, Op.LESS_EQUAL, inputs=OPERANDS, versions={2: Type.INT8}, example=EXAMPLE)
def comparison(node: Node) -> ComparisonPlan:
    a, b = node.inputs
    same_type(a, b)
    node.output(broadcast(a.shape, b.shape), Type.BOOL)
    # LiteRT orders 16-bit codes as they are stored, whatever their scales.
    orders_codes = a.type == Type.INT16 and node.op not in _EQUALITIES
    needs_scales = a.type == Type.INT16 and node.op == Op.NOT_EQUAL  # or else LiteRT gives garbage
    scaled = (a.is_quantized or b.is_quantized or needs_scales) and not orders_codes
    return ComparisonPlan(node.op, _levels(node, a, b) if scaled else None)


def _levels(node: Node, a: Operand, b: Operand) -> tuple[Array, Array]:
    """Real values in 256ths, which is as finely as LiteRT tells them apart; exact ones where it aborts."""
    if max(a.scale, b.scale) >= 1:
        return centred_codes(a) * a.scale, centred_codes(b) * b.scale
    return node.rescale(a.scale)(centred_codes(a) << 8), node.rescale(b.scale)(centred_codes(b) << 8)


@kernel(_UFUNCS, NUMBERS | BOOL)
@kernel(_EQUALITIES, STRING)
def compare(plan: ComparisonPlan, a: Array, b: Array, out: Array) -> Steps:
    ufunc = _UFUNCS[plan.op]
    if plan.levels is None:
        return [partial(ufunc, a, b, out)]
    a_levels, b_levels = plan.levels
    return [lambda: ufunc(a_levels[unsigned(a)], b_levels[unsigned(b)], out)]

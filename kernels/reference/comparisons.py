"""EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER and GREATER_EQUAL."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...schema.enums import Op, TensorType
from ...schema.values import Array
from ..fixed_point import Rescale, Rule
from ..node import Node
from ..operand import Operand, broadcast, same_type
from ..registry import kernel, prepare
from ..steps import Steps
from ..tables import centred_codes, unsigned
from ..types import BOOL, NUMBERS, STRING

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
class Comparison:
    ufunc: np.ufunc
    levels: tuple[Array, Array] | None  # for quantized operands, a lookup table each of what is compared


@prepare(*_UFUNCS, inputs=2)
def comparison(node: Node) -> Comparison:
    a, b = node.inputs
    same_type(a, b)
    node.output(broadcast(a.shape, b.shape), TensorType.BOOL)
    # LiteRT orders 16-bit codes as they are stored, whatever their scales.
    orders_codes = a.type == TensorType.INT16 and node.op not in _EQUALITIES
    scaled = (a.is_quantized or b.is_quantized) and not orders_codes
    return Comparison(_UFUNCS[node.op], (_levels(node, a), _levels(node, b)) if scaled else None)


def _levels(node: Node, x: Operand) -> Array:
    """Real values in 256ths, which is as finely as LiteRT tells them apart."""
    rescale = node.rescale(x.scale) if x.scale < 1 else Rescale.of(Rule.FLOAT64, x.scale)  # cannot overflow
    return rescale(centred_codes(x) << 8)


@kernel(_UFUNCS, NUMBERS | BOOL)
@kernel(_EQUALITIES, STRING)
def compare(plan: Comparison, a: Array, b: Array, out: Array) -> Steps:
    if plan.levels is None:
        return [partial(plan.ufunc, a, b, out)]
    a_levels, b_levels = plan.levels
    return [lambda: plan.ufunc(a_levels[unsigned(a)], b_levels[unsigned(b)], out)]

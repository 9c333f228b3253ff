"""The one kernel of all unary operators on 8- and 16-bit codes."""

from functools import partial

from ...schema.enums import Op
from ...schema.values import Array
from ..registry import kernel
from ..steps import Steps
from ..tables import Lookup, unsigned
from ..types import QUANTIZED

LOOKUPS = (
    *(Op.QUANTIZE, Op.RELU, Op.RELU6, Op.RELU_N1_TO_1, Op.RELU_0_TO_1, Op.LEAKY_RELU, Op.ELU, Op.GELU),
    *(Op.HARD_SWISH, Op.LOGISTIC, Op.TANH, Op.ABS, Op.SQUARE, Op.EXP, Op.LOG, Op.SIN, Op.COS),
)


@kernel(LOOKUPS, QUANTIZED, in_place=(0,), when=lambda plan, _: isinstance(plan, Lookup))
def look_up(plan: Lookup, x: Array, out: Array) -> Steps:
    # `take` widens the indices into a copy first, so `out` may be `x`. Its default mode would buffer `out`.
    return [partial(plan.table.take, unsigned(x).reshape(-1), None, out.reshape(-1), "wrap")]

"""The one kernel of all unary operators on 8- and 16-bit codes."""

from functools import partial

from oneop.kernels.builtin import kernel
from oneop.kernels.numerics.lut import Lookup, unsigned
from oneop.kernels.registry.op_definition import Key
from oneop.kernels.steps import Steps
from oneop.kernels.types import QUANTIZED
from oneop.schema.values import Array


def lookup_kernel(*ops: Key) -> None:
    """Serves the `Lookup` plans of these operators, on every target."""
    kernel(ops, QUANTIZED, in_place=(0,), plan=Lookup)(look_up)


def look_up(plan: Lookup, x: Array, out: Array) -> Steps:
    # `take` widens the indices into a copy first, so `out` may be `x`. Its default mode would buffer `out`.
    return [partial(plan.table.take, unsigned(x).reshape(-1), None, out.reshape(-1), "wrap")]

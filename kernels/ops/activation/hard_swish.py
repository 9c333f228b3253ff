"""HARD_SWISH: `x * relu6(x + 3) / 6`."""

from enum import StrEnum, auto

import numpy as np

from oneop.kernels.builtin import formula, prepare
from oneop.kernels.node import Node
from oneop.kernels.numerics.fixed_math import product, shift_left
from oneop.kernels.numerics.fixed_point import Rescale, Rule, shift_right
from oneop.kernels.numerics.libm import widened
from oneop.kernels.numerics.lut import Lookup, centred_codes, tabulate_exactly
from oneop.kernels.ops import delegation, ranges
from oneop.kernels.ops.elementwise.lookup import lookup_kernel
from oneop.kernels.ops.elementwise.unary import Unary
from oneop.kernels.plan import Plan
from oneop.kernels.registry.tails import with_scalar_tail
from oneop.kernels.types import FLOATS
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array


class Sixth(StrEnum):
    """Where a kernel that does not divide by 6 multiplies by 1/6."""

    FIRST = auto()  # (x / 6) * relu6(x + 3)
    LAST = auto()  # (x * relu6(x + 3)) / 6
    IN_GATE = auto()  # x * clamp(x / 6 + 1 / 2, 0, 1), with a fused multiply-add


@dataclass(frozen=True)
class OrderedHardSwish(Plan):
    sixth: Sixth


def _hard_swish(x: Array) -> Array:
    return np.asarray(x * np.clip(x + 3, 0, 6) / 6)


@prepare(Op.HARD_SWISH, inputs=("input",), result_range=ranges.unary(_hard_swish), example="f32[1, 4]")
def hard_swish(node: Node) -> Unary | Plan:
    (x,) = node.inputs
    out = node.output(x.shape, x)
    node.offer(delegation.hard_swish)
    if x.type == Type.FLOAT32 and node.exact:
        if node.profile.hard_swish_fuses_gate:
            return OrderedHardSwish(Sixth.IN_GATE)
        if node.profile.hard_swish_multiplies_by_sixth:
            vector, scalar = OrderedHardSwish(Sixth.FIRST), OrderedHardSwish(Sixth.LAST)
            return with_scalar_tail(vector, scalar, run=x.size, lanes=4)
    if x.type in FLOATS:
        return Unary(node.op, exact=node.exact)
    scale = (np.float64 if node.profile.hard_swish_scales_in_float64 else np.float32)(x.scale) / 128
    ratios = (min(scale / step, 2**30) for step in (out.scale, 3 / 32768))
    to_output, to_gate = (Rescale.of(Rule.SHORT, ratio) for ratio in ratios)
    if x.type == Type.INT16 or to_output.exponent > 0:
        return tabulate_exactly(_hard_swish, x, out)
    steps = _hard_swish_steps(centred_codes(x) << 7, to_output, to_gate)
    constants = {
        "output_multiplier_int16": int(to_output.short_fraction),
        "output_exponent": int(to_output.exponent),
        "reluish_multiplier_int16": int(to_gate.short_fraction),
        "reluish_exponent": int(to_gate.exponent),
    }
    return Lookup.of(steps + out.zero_point, out, constants=constants)


def _hard_swish_steps(codes: Array, to_output: Rescale, to_gate: Rescale) -> Array:
    """In 16-bit fixed point: the value in the output's steps, times a gate that opens from -3 to 3."""
    exponent = int(to_gate.exponent)
    gate = product(shift_left(codes, max(exponent - 1, 0), 16), to_gate.short_fraction, 16)
    gate = shift_left(gate, 1, 16) if exponent > 0 else shift_right(gate, -exponent)
    gated = ((gate + 2**15) >> 1) * product(codes, to_output.short_fraction, 16)
    return shift_right(np.sign(gated) * (np.abs(gated) >> 15), -to_output.exponent)


@formula(Op.HARD_SWISH, [Type.FLOAT32], in_place=(0,), plan=OrderedHardSwish)
def hard_swish_in_order(plan: OrderedHardSwish, x: Array) -> Array:
    sixth = np.float32(1 / 6)
    if plan.sixth == Sixth.IN_GATE:
        return np.asarray(x * np.clip(x.astype(np.float64) * sixth + 0.5, 0, 1).astype(np.float32))
    gate = np.clip(x + 3, 0, 6)
    return np.asarray(x * sixth * gate if plan.sixth == Sixth.FIRST else x * gate * sixth)


@formula(Op.HARD_SWISH, FLOATS, in_place=(0,), plan=Unary)
def hard_swish_floats(plan: Unary, x: Array) -> Array:
    return _hard_swish(widened(x))


lookup_kernel(Op.HARD_SWISH)

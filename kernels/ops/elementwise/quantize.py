"""Between real values and codes: QUANTIZE, DEQUANTIZE and FAKE_QUANT."""

from dataclasses import replace
from functools import partial

import numpy as np

from oneop.kernels.builtin import formula, kernel, prepare
from oneop.kernels.machine.scratch import scratch
from oneop.kernels.node import Node
from oneop.kernels.numerics.activation import Bounds
from oneop.kernels.numerics.fixed_point import Rescale, round_saturating
from oneop.kernels.numerics.lut import Lookup, centred_codes
from oneop.kernels.operand import Operand, require
from oneop.kernels.ops import delegation
from oneop.kernels.ops.versions import all_of, has_option, has_type, is_per_channel
from oneop.kernels.plan import Parameters, Plan
from oneop.kernels.registry.tails import with_scalar_tail
from oneop.kernels.steps import Copy, Steps
from oneop.kernels.types import EIGHT_BIT, FLOAT8, FLOAT32, FLOATS, QUANTIZED, SUB_BYTE
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.quantization import below_half, round_away
from oneop.schema.records import dataclass
from oneop.schema.values import Array, integer_range

from .cast import from_or_to
from .lookup import lookup_kernel

_CODES = QUANTIZED | SUB_BYTE | {Type.UINT16}
_LARGEST_OFFSET = 1e30  # so that a code's product with the scale cannot overflow


@dataclass(frozen=True, eq=False)
class Affine(Plan):
    """`real = scales * (code - zero_points)`. Both broadcast against the tensor; per tensor they are 0-d."""

    scales: Array  # float32
    zero_points: Array  # int32
    bounds: Bounds  # of the codes

    def parameters(self) -> Parameters:
        return self.bounds.parameters()


@dataclass(frozen=True)
class ReciprocalQuantize(Plan):
    """`clamp(round(x * inverse_scale) + zero_point)` in float32, with ties to even."""

    inverse_scale: np.float32
    zero_point: int
    bounds: Bounds

    def parameters(self) -> Parameters:
        return {"inverse_scale": self.inverse_scale, **self.bounds.parameters()}


@dataclass(frozen=True)
class Float64Quantize(Plan):
    """`clamp(round(x / scale) + zero_point)` in float64, with ties away from zero."""

    scale: float
    zero_point: int
    bounds: Bounds

    def parameters(self) -> Parameters:
        return self.bounds.parameters()


@dataclass(frozen=True)
class OffsetDequantize(Plan):
    """`code * scale + offset`, each step rounded to float32."""

    scale: np.float32
    offset: np.float32

    def parameters(self) -> Parameters:
        return {"real_offset": self.offset}


@dataclass(frozen=True)
class Requantize(Plan):
    """For int32 inputs, which have too many codes for a LUT."""

    zero_point: int
    rescale: Rescale
    out_zero_point: int
    bounds: Bounds

    def parameters(self) -> Parameters:
        offsets = {"input_offset": -self.zero_point, "output_offset": self.out_zero_point}
        return offsets | self.rescale.parameters() | self.bounds.parameters()


def _affine(x: Operand) -> Affine:
    require(x.scales.size and x.quantization, f"{x} must be quantized, and has no scale")
    assert x.quantization
    scales, zero_points = x.quantization.broadcast(x.rank)
    fits = scales.ndim <= x.rank and all(
        count in (1, size) for count, size in zip(scales.shape[::-1], x.shape[::-1], strict=False)
    )
    require(fits and zero_points.shape == scales.shape, f"{x} does not fit its {x.quantization}")
    outside = zero_points[np.abs(zero_points) > 2**16]
    require(not outside.size, f"{x} has the zero point {outside[:1].tolist()}, far outside its codes")
    return Affine(scales.astype(np.float32), zero_points.astype(np.int32), Bounds(*integer_range(x.type)))


@prepare(
    Op.QUANTIZE,
    inputs=("input",),
    needs_exact_inputs=True,
    versions={
        5: from_or_to(Type.UINT4),
        4: from_or_to(Type.INT4),
        3: is_per_channel("output"),
        2: has_type("output", Type.INT16),
    },
    example="f32[1, 4], output=i8.range(-1, 1)",
)
def quantize(node: Node) -> Plan:
    (x,) = node.inputs
    require(node.declared_output(), "its output's type and scale must be given, as in output=i8.range(-1, 1)")
    out = node.output(x.shape, node.declared_type(x.type))
    node.offer(delegation.quantize)
    if x.type in FLOATS:
        out.require_type(*_CODES)
        require(out.scales.all(), f"{out} has the scale 0; a scale is positive and finite")
        return _from_reals(node, out)
    out.require_type(*_CODES, Type.INT32)
    if node.profile.slopes_in_256ths:
        rescale = Rescale.in_256ths(np.float32(x.scale) / np.float32(out.scale))
    else:
        rescale = node.rescale(x.scale, over=out.scale)
    if x.type == Type.INT32:
        return Requantize(x.zero_point, rescale, out.zero_point, Bounds(*integer_range(out.type)))
    plan, rule = _table(rescale, x, out), node.profile.vector_rule
    if rule and {x.type, out.type} <= EIGHT_BIT:
        vector = _table(replace(rescale, rule=rule), x, out)
        if not np.array_equal(vector.table, plan.table):
            return with_scalar_tail(vector, plan, run=x.size, lanes=16)
    return plan


def _table(rescale: Rescale, x: Operand, out: Operand) -> Lookup:
    constants = {"input_offset": -x.zero_point, "output_offset": out.zero_point, **rescale.parameters()}
    return Lookup.of(rescale(centred_codes(x)) + out.zero_point, out, constants=constants)


def _from_reals(node: Node, out: Operand) -> Plan:
    plan, lanes = _affine(out), node.profile.quantize_lanes
    if (
        not lanes
        or out.type not in QUANTIZED
        or plan.scales.size > 1
        or not np.isfinite(1 / plan.scales).all()
    ):
        return plan
    codes = int(plan.zero_points.flat[0]), plan.bounds
    vector = ReciprocalQuantize(1 / np.float32(out.scale), *codes)
    return with_scalar_tail(vector, Float64Quantize(out.scale, *codes), run=out.size, lanes=lanes)


@formula(Op.QUANTIZE, FLOATS - {Type.FLOAT64}, plan=ReciprocalQuantize)
def quantize_by_reciprocal(plan: ReciprocalQuantize, x: Array) -> Array:
    codes = np.rint(x.astype(np.float32, copy=False) * plan.inverse_scale) + plan.zero_point
    return np.asarray(np.minimum(np.fmax(codes, plan.bounds.low), plan.bounds.high))


@formula(Op.QUANTIZE, FLOATS - {Type.FLOAT64}, plan=Float64Quantize)
def quantize_in_float64(plan: Float64Quantize, x: Array) -> Array:
    low, high = (bound - plan.zero_point for bound in plan.bounds)
    steps = np.minimum(np.fmax(x.astype(np.float64) / plan.scale, low), high)
    return np.asarray(round_saturating(steps) + plan.zero_point)


@kernel(Op.QUANTIZE, FLOATS - {Type.FLOAT64}, plan=Affine)
def quantize_reals(plan: Affine, x: Array, out: Array) -> Steps:
    steps, nudge = scratch(x.shape, np.float32), scratch(x.shape, np.float32)
    low, high = (np.asarray(bound - plan.zero_points, np.float32) for bound in plan.bounds)
    return [
        partial(np.divide, x, plan.scales, steps),
        partial(np.fmax, steps, low, out=steps),  # NaN becomes the lowest code
        partial(np.minimum, steps, high, out=steps),
        partial(np.copysign, below_half(np.float32), steps, nudge),
        partial(np.add, steps, nudge, steps),
        partial(np.add, steps, plan.zero_points, out, dtype=np.int32, casting="unsafe"),
    ]


@formula(Op.QUANTIZE, [Type.INT32])
def requantize(plan: Requantize, x: Array) -> Array:
    steps = plan.rescale(x.astype(np.int64) - plan.zero_point)
    return np.asarray(np.clip(steps + plan.out_zero_point, *plan.bounds))


@prepare(
    Op.DEQUANTIZE,
    inputs=("input",),
    versions={
        9: FLOAT8,
        8: Type.UINT4,
        7: Type.INT2,
        6: Type.INT4,
        3: (Type.INT16, Type.FLOAT16),
        5: all_of(has_type("input", Type.INT8), is_per_channel("input")),
        2: Type.INT8,
    },
    example="i8.range(-1, 1)[1, 4]",
)
def dequantize(node: Node) -> Plan | None:
    (x,) = node.inputs
    node.output(x.shape, Type.FLOAT32)
    if x.type not in _CODES:
        return None
    node.offer(delegation.dequantize)
    plan = _affine(x)
    if not (node.exact and node.profile.dequantize_scales_first and x.type in QUANTIZED):
        return plan
    if plan.scales.size > 1 or not 0 < abs(x.zero_point * x.scale) < _LARGEST_OFFSET:
        return plan
    vector = OffsetDequantize(np.float32(x.scale), np.float32(-x.zero_point * x.scale))
    return with_scalar_tail(vector, plan, run=x.size, lanes=8)


@formula(Op.DEQUANTIZE, QUANTIZED, plan=OffsetDequantize)
def scale_and_offset(plan: OffsetDequantize, x: Array) -> Array:
    return np.asarray(x.astype(np.float32) * plan.scale + plan.offset)


@kernel(Op.DEQUANTIZE, _CODES, plan=Affine)
def dequantize_codes(plan: Affine, x: Array, out: Array) -> Steps:
    zero_points = plan.zero_points.astype(np.float32)
    return [partial(np.subtract, x, zero_points, out), partial(np.multiply, out, plan.scales, out)]


@kernel(Op.DEQUANTIZE, FLOAT8 | {Type.FLOAT16, Type.BFLOAT16})
def widen(plan: None, x: Array, out: Array) -> Steps:
    return [Copy(x, out)]


@dataclass(frozen=True)
class FakeQuant(Plan):
    """The range, nudged so that 0 is one of its evenly spaced values."""

    low: np.float32
    high: np.float32
    step: np.float32

    def parameters(self) -> Parameters:
        return {"nudged_min": self.low, "nudged_max": self.high, "nudged_step": self.step}


@prepare(
    Op.FAKE_QUANT,
    inputs=("input",),
    defaults={"min": -6.0, "max": 6.0, "num_bits": 8},
    versions={2: has_option("narrow_range")},
    example="f32[1, 4], min=-1.0, max=1.0",
)
def fake_quant(node: Node) -> FakeQuant:
    (x,), options = node.inputs, node.options
    node.output(x.shape, x)
    require(1 <= options.num_bits <= 30, f"num_bits is 1..30; got {options.num_bits}")
    first, last = np.float32(options.narrow_range), np.float32(2**options.num_bits - 1)
    low, high = np.float32(options.min), np.float32(options.max)
    step = (high - low) / (last - first)
    require(0 < step < np.inf, f"min {low} and max {high} must be finite, in order, and a step apart")
    zero_point = np.float32(np.clip(round_away(first - low / step), first, last))
    return FakeQuant((first - zero_point) * step, (last - zero_point) * step, step)


@formula(Op.FAKE_QUANT, FLOAT32, in_place=(0,))
def quantize_and_dequantize(plan: FakeQuant, x: Array) -> Array:
    offsets = np.minimum(np.fmax(x, plan.low), plan.high) - plan.low
    return np.asarray(round_away(offsets * (1 / plan.step)) * plan.step + plan.low)


lookup_kernel(Op.QUANTIZE)

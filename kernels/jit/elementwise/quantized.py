"""Arithmetic on quantized tensors, and the conversions to and from floats."""

from collections.abc import Callable, Sequence

import numpy as np

from oneop.kernels.builtin import kernel
from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory
from oneop.kernels.jit.codegen.values import F32, I32, DType, Value, intrinsic, minimum, select
from oneop.kernels.jit.expressions.bound import Function, Staged, WithScalars
from oneop.kernels.jit.expressions.pointwise import pointwise
from oneop.kernels.jit.expressions.stages import Site, Stage
from oneop.kernels.jit.fusion.roles import Tensor, elementwise
from oneop.kernels.jit.numerics.functions import quotient, round_away, squared_difference
from oneop.kernels.jit.numerics.requantize import as_codes, narrow, requantize, scale
from oneop.kernels.node import Node
from oneop.kernels.numerics.fixed_point import Rescale
from oneop.kernels.ops.elementwise.arithmetic import QuantizedAdd, QuantizedMul
from oneop.kernels.ops.elementwise.quantize import Affine, OffsetDequantize, ReciprocalQuantize
from oneop.kernels.ops.elementwise.quantized_binary import CommonScaleBinary
from oneop.kernels.ops.elementwise.squared_difference import QuantizedSquaredDifference
from oneop.kernels.steps import Steps
from oneop.kernels.types import EIGHT_BIT, FLOAT32, QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .arithmetic import add, multiply, subtract
from .fused_add import FusedAdd

_MIN_VALUES_FOR_FUSED_ADD = 1 << 12  # fitting one takes about two milliseconds
_MODEST_SCALE = 2.0**64  # so that a quotient's remainder is a normal number


@dataclass(frozen=True)
class _Centre:
    """A code less its zero point, shifted left."""

    zero_point: Memory
    shift: int

    def __call__(self, value: Value, site: Site) -> Value:
        return (value.to(I32) - site.fetch(self.zero_point)) << self.shift


def _term(zero_point: int, shift: int = 0, rescale: Rescale | None = None) -> Function:
    offset = Memory(np.array(zero_point, I32))
    stages: list[Stage] = [_Centre(offset, shift)]
    if rescale and rescale.real == 0.5 and shift:  # the input with the larger scale
        stages = [_Centre(offset, shift - 1)]
    elif rescale:
        stages.append(scale(rescale))
    return Staged(None, stages)


@dataclass(frozen=True)
class _CombineTerms:
    combine: Callable[[Value, Value], Value]
    terms: Sequence[Function]

    def __call__(self, *codes: Value) -> Value:
        return self.combine(*(term(code) for term, code in zip(self.terms, codes, strict=True)))


def _fits_int32(plan: CommonScaleBinary | QuantizedMul, node: Node) -> bool:
    """16-bit codes less a zero point could overflow the terms."""
    return node.inputs[0].type in EIGHT_BIT or plan.a_zero_point == plan.b_zero_point == 0


@elementwise((Op.ADD, Op.SUB, Op.MUL), QUANTIZED, plan=(QuantizedAdd, QuantizedMul), when=_fits_int32)
@elementwise(Op.SQUARED_DIFFERENCE, QUANTIZED, plan=QuantizedSquaredDifference, when=_fits_int32)
def arithmetic(plan: CommonScaleBinary | QuantizedMul, a: Tensor, b: Tensor, out: Tensor) -> Function:
    is_large = out.size >= _MIN_VALUES_FOR_FUSED_ADD
    if isinstance(plan, QuantizedAdd) and is_large and (fused := FusedAdd.fitting(plan, a.dtype)):
        return Staged(fused, [narrow(plan.out_zero_point, plan.bounds, out.dtype)])
    if isinstance(plan, QuantizedMul):
        combine, terms = multiply, (_term(plan.a_zero_point), _term(plan.b_zero_point))
    else:
        combine = squared_difference
        if isinstance(plan, QuantizedAdd):
            combine = subtract if plan.subtracts else add
        terms = (
            _term(plan.a_zero_point, plan.left_shift, plan.a_rescale),
            _term(plan.b_zero_point, plan.left_shift, plan.b_rescale),
        )
    finish = requantize(plan.rescale, plan.out_zero_point, plan.bounds, out.dtype)
    return Staged(_CombineTerms(combine, terms), finish)


@dataclass(frozen=True)
class _Quantize:
    """NaN becomes the lowest code."""

    dtype: DType

    def __call__(self, x: Value, scale: Value, zero_point: Value, low: Value, high: Value) -> Value:
        return as_codes(round_away(_within(x / scale, low, high)), zero_point, self.dtype)


@dataclass(frozen=True)
class _QuantizeByReciprocal:
    """The same codes without a division. The bounds are real values, so the quotient cannot overflow."""

    dtype: DType

    def __call__(
        self, x: Value, scale: Value, zero_point: Value, low: Value, high: Value, inverse: Value
    ) -> Value:
        return as_codes(round_away(quotient(_within(x, low, high), scale, inverse)), zero_point, self.dtype)


@dataclass(frozen=True)
class _QuantizeToEven:
    dtype: DType

    def __call__(self, x: Value, inverse: Value, zero_point: Value, low: Value, high: Value) -> Value:
        return as_codes(
            intrinsic("roundeven", _within(x * inverse, low, high)).to(I32), zero_point, self.dtype
        )


def _within(x: Value, low: Value, high: Value) -> Value:
    return minimum(select(x > low, x, low), high)


def _quantizer(plan: Affine, dtype: DType) -> tuple[Function, list[Array]]:
    """The function, and its operands after the first."""
    scales, ends = plan.scales, [np.asarray(bound - plan.zero_points, F32) for bound in plan.bounds]
    if not (isa().has_fma and 1 / _MODEST_SCALE < scales.min() <= scales.max() < _MODEST_SCALE):
        return _Quantize(dtype), [scales, plan.zero_points, *ends]
    reals = [np.asarray(x) for x in (*(end * scales for end in ends), 1 / scales)]
    return _QuantizeByReciprocal(dtype), [scales, plan.zero_points, *reals]


def _dequantize(code: Value, scale: Value, zero_point: Value) -> Value:
    return (code.to(I32) - zero_point).to(F32) * scale


def _is_per_tensor(plan: Affine, node: Node) -> bool:
    return plan.scales.ndim == 0


@kernel(Op.QUANTIZE, FLOAT32, target="jit", plan=Affine)
def quantize_channels(plan: Affine, x: Array, out: Array) -> Steps:
    function, operands = _quantizer(plan, out.dtype)
    return pointwise(function, [x, *operands], out)


@kernel(Op.DEQUANTIZE, QUANTIZED, target="jit", plan=Affine)
def dequantize_channels(plan: Affine, x: Array, out: Array) -> Steps:
    return pointwise(_dequantize, [x, plan.scales, plan.zero_points], out)


@elementwise(Op.QUANTIZE, FLOAT32, plan=Affine, when=_is_per_tensor)
def quantize(plan: Affine, x: Tensor, out: Tensor) -> Function:
    function, operands = _quantizer(plan, out.dtype)
    return WithScalars(function, [*map(Memory, operands)])


@elementwise(Op.QUANTIZE, FLOAT32, plan=ReciprocalQuantize)
def quantize_to_even(plan: ReciprocalQuantize, x: Tensor, out: Tensor) -> Function:
    ends = [np.array(bound - plan.zero_point, F32) for bound in plan.bounds]
    scalars = np.array(plan.inverse_scale), np.array(plan.zero_point, I32), *ends
    return WithScalars(_QuantizeToEven(out.dtype), [*map(Memory, scalars)])


def _scale_and_offset(code: Value, scale: Value, offset: Value) -> Value:
    return code.to(I32).to(F32) * scale + offset


@elementwise(Op.DEQUANTIZE, QUANTIZED, plan=OffsetDequantize)
def scale_and_offset(plan: OffsetDequantize, x: Tensor, out: Tensor) -> Function:
    return WithScalars(_scale_and_offset, [Memory(np.array(number)) for number in (plan.scale, plan.offset)])


@elementwise(Op.DEQUANTIZE, QUANTIZED, plan=Affine, when=_is_per_tensor)
def dequantize(plan: Affine, x: Tensor, out: Tensor) -> Function:
    return WithScalars(_dequantize, [Memory(plan.scales), Memory(plan.zero_points)])

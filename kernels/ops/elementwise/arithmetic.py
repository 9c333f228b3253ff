"""ADD, SUB, MUL and DIV, with broadcasting and a fused activation."""

from functools import partial

import numpy as np

from oneop.kernels.builtin import formula, kernel, prepare
from oneop.kernels.node import Node
from oneop.kernels.numerics.activation import Bounds, activation_bounds, clamp
from oneop.kernels.numerics.fixed_math import bit_length, reciprocal
from oneop.kernels.numerics.fixed_point import Rescale, Rule, high_product, shift_right
from oneop.kernels.numerics.lut import exact_log2, tabulate_to_even
from oneop.kernels.operand import Operand, broadcast, require, same_type
from oneop.kernels.ops import delegation, ranges
from oneop.kernels.ops.versions import all_of, any_of, has_option, has_type, scales_of
from oneop.kernels.plan import Parameters, Plan
from oneop.kernels.steps import Steps
from oneop.kernels.types import COMPLEX, EIGHT_BIT, FLOATS, INTEGERS, QUANTIZED, Types
from oneop.schema.enums import Activation, Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .quantized_binary import (
    EXAMPLE,
    OPERANDS,
    CommonScaleBinary,
    Float64Add,
    QuantizedBinary,
    bind_quantized,
    broadcasts_above_rank_4,
    refuse_zero,
    require_small_products,
)
from .vector_binary import add_in_vectors, mul_in_vectors

_UFUNCS: dict[Op | str, np.ufunc] = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.DIV: np.divide,
}
# LiteRT reads these as quantized even without a scale, and gives garbage.
_ALWAYS_CODES: dict[Op | str, Types] = {Op.MUL: EIGHT_BIT, Op.DIV: QUANTIZED}


@dataclass(frozen=True)
class PlainArithmetic(Plan):
    """Arithmetic on the stored values themselves. Integers wrap."""

    op: Op | str
    bounds: Bounds | None  # None for complex numbers

    def parameters(self) -> Parameters:
        return self.bounds.parameters() if self.bounds else {}


@dataclass(frozen=True, eq=False)
class QuantizedAdd(CommonScaleBinary):
    subtracts: bool

    def combine(self, a: Array, b: Array) -> Array:
        a, b = self.terms(a, b)
        return self.rescale(a - b if self.subtracts else a + b)


@dataclass(frozen=True, eq=False)
class QuantizedMul(QuantizedBinary):
    rescale: Rescale

    def combine(self, a: Array, b: Array) -> Array:
        return self.rescale(a * b)

    def parameters(self) -> Parameters:
        return super().parameters() | self.rescale.parameters()


@dataclass(frozen=True, eq=False)
class TabulatedSquare(QuantizedBinary):
    """A MUL of a tensor by itself, so one operand picks the result."""

    table: Array  # indexed as a `Lookup`'s

    def combine(self, a: Array, b: Array) -> Array:
        return np.asarray(self.table[a + self.a_zero_point].astype(np.int64) - self.out_zero_point)

    def parameters(self) -> Parameters:
        return super().parameters() | {"table": self.table.copy()}


@dataclass(frozen=True, eq=False)
class QuantizedDiv(QuantizedBinary):
    """The dividend, shifted to fill 32 bits, times the divisor's fixed-point reciprocal."""

    rescale: Rescale

    def combine(self, a: Array, b: Array) -> Array:
        a = a * np.sign(b)
        inverse, magnitude = reciprocal(np.maximum(np.abs(b), 1), 31)
        headroom = 31 - bit_length(np.where(a < 0, ~a, a))
        scaled = high_product(high_product(a << headroom, inverse), self.rescale.fraction)
        excess = magnitude + headroom - self.rescale.exponent
        return shift_right(scaled, np.clip(excess, 0, 62))

    def parameters(self) -> Parameters:
        return super().parameters() | self.rescale.parameters()


def _is_unquantized_int16(node: Node) -> object:
    return has_type("input0", Type.INT16)(node) and not scales_of(node, "input0")


def _multiplier_reaches_one(node: Node) -> bool:
    a, b, out = (scales_of(node, name) for name in (*OPERANDS, "output"))
    return bool(a and b and out) and a[0] * b[0] >= out[0]


_is_general_int16 = all_of(has_type("input0", Type.INT16), has_option("pot_scale_int16", other_than=True))


@prepare(
    Op.ADD,
    inputs=OPERANDS,
    versions={6: Type.FLOAT16, 5: _is_unquantized_int16, 4: Type.INT64, 3: _is_general_int16, 2: Type.INT8},
    result_range=ranges.binary(np.add),
    float_error="rounded once",
    example=EXAMPLE,
)
@prepare(
    Op.SUB,
    inputs=OPERANDS,
    versions={5: _is_general_int16, 4: Type.INT64, 3: broadcasts_above_rank_4, 2: Type.INT8},
    result_range=ranges.binary(np.subtract),
    float_error="rounded once",
    example=EXAMPLE,
)
@prepare(
    Op.MUL,
    inputs=OPERANDS,
    versions={
        8: Type.FLOAT16,
        7: any_of(_is_unquantized_int16, has_type("input0", Type.UINT32)),
        6: Type.COMPLEX64,
        5: Type.INT64,
        4: Type.INT16,
        3: _multiplier_reaches_one,
        2: Type.INT8,
    },
    result_range=ranges.binary(np.multiply),
    float_error="rounded once",
    example=EXAMPLE,
)
@prepare(
    Op.DIV,
    inputs=OPERANDS,
    versions={2: broadcasts_above_rank_4},
    result_range=ranges.binary(np.divide),
    float_error="rounded once",
    example=EXAMPLE,
)
def arithmetic(node: Node) -> Plan:
    a, b = node.inputs
    shape = broadcast(a.shape, b.shape)
    same_type(a, b)
    if node.op == Op.MUL and a.type == Type.INT16 and node.declared_type(a.type) in EIGHT_BIT:
        return _narrowing_product(node, node.output(shape, node.declared_type(a.type)))
    out = node.output(shape, a)
    if a.type in COMPLEX:
        activation = node.options.fused_activation_function
        require(activation == Activation.NONE, f"{a} is complex, and cannot take the activation {activation}")
        return PlainArithmetic(node.op, None)
    if a.type not in _ALWAYS_CODES.get(node.op, ()) and not any(x.is_quantized for x in (a, b, out)):
        return PlainArithmetic(node.op, activation_bounds(node.options, out, quantized=False))
    if node.op in (Op.ADD, Op.SUB):
        return _quantized_add(node, a, b, out)
    if node.op == Op.MUL:
        return _quantized_mul(node, a, b, out)
    return QuantizedDiv(*_codes(node), Rescale.of(Rule.DOUBLE, a.scale, over=b.scale * out.scale))


def _codes(node: Node) -> tuple[int, int, int, Bounds]:
    (a, b), (out,) = node.inputs, node.outputs
    bounds = activation_bounds(node.options, out, to_even=node.profile.bounds_round_to_even)
    return a.zero_point, b.zero_point, out.zero_point, bounds


def _quantized_mul(node: Node, a: Operand, b: Operand, out: Operand) -> Plan:
    require_small_products(a, b)
    node.offer(delegation.multiply)
    plan = QuantizedMul(*_codes(node), node.rescale(a.scale, b.scale, over=out.scale))
    if node.profile.mul_squares_in_float32 and node.repeats_operand:
        return TabulatedSquare(*_codes(node), tabulate_to_even(np.square, a, out).table)
    if node.profile.vectorizes_add_and_mul and a.type in EIGHT_BIT:
        return mul_in_vectors(plan, plan.rescale, a, b)
    return plan


def _quantized_add(node: Node, a: Operand, b: Operand, out: Operand) -> Plan:
    node.offer(delegation.add)
    codes, subtracts = _codes(node), node.op == Op.SUB
    if node.profile.add_rounds_once:
        left_shift = 0
        a_rescale, b_rescale, rescale = (Rescale.of(Rule.SINGLE, x) for x in _whole_multipliers(a, b, out))
    elif ratios := _power_of_two_ratios(node, a, b, out):
        left_shift = 0
        a_rescale, b_rescale, rescale = (Rescale.of(Rule.FLOAT64, ratio) for ratio in ratios)
    else:
        left_shift = 15 if a.type == Type.INT16 else 20
        common_scale = 2 * max(a.scale, b.scale)
        a_rescale, b_rescale = (node.rescale(x.scale, over=common_scale) for x in (a, b))
        rescale = node.rescale(common_scale, over=out.scale * 2**left_shift)
        if rescale.exponent > 0:  # an output step is finer than the terms' last bit, and runtimes fail
            return Float64Add(*codes, a.scale, -b.scale if subtracts else b.scale, out.scale)
    plan = QuantizedAdd(
        *codes,
        left_shift=left_shift,
        a_rescale=a_rescale,
        b_rescale=b_rescale,
        rescale=rescale,
        subtracts=subtracts,
    )
    is_vectorized = node.profile.vectorizes_add_and_mul and left_shift and not subtracts
    return add_in_vectors(plan, a, b) if is_vectorized else plan


def _whole_multipliers(a: Operand, b: Operand, out: Operand) -> list[float]:
    """Each scale over the output's as a whole number, the larger of 21 bits, and the unit that they count."""
    ratios = np.array([a.scale, b.scale], np.float32) / np.float32(out.scale)
    unit = 2.0 ** (int(np.frexp(ratios.max())[1]) - 21)
    return [*np.rint(ratios / unit), unit]


def _power_of_two_ratios(node: Node, a: Operand, b: Operand, out: Operand) -> list[float] | None:
    """Each scale over the output's, where LiteRT's 16-bit sum only shifts its finer term to the right."""
    if (
        a.type != Type.INT16
        or node.profile.int16_sum_always_rescales
        or not (node.has_options and node.options.pot_scale_int16)
    ):
        return None
    exponents = [e for x in (a, b, out) if (e := exact_log2(x.scale)) is not None]
    if len(exponents) < 3 or max(exponents[:2]) != exponents[2]:
        return None
    return [2.0 ** (exponent - exponents[2]) for exponent in exponents]


def _narrowing_product(node: Node, out: Operand) -> QuantizedMul:
    """Two 16-bit fractions give an 8-bit one, whatever the scales say: rounded to 16 bits, then to 8."""
    rescale = Rescale(Rule.DOUBLE, np.array(2.0**-23), fraction=np.array(2**16), exponent=np.array(-8))
    return QuantizedMul(0, 0, out.zero_point, activation_bounds(node.options, out), rescale)


@kernel(_UFUNCS, FLOATS, in_place=(0, 1))
@kernel((Op.ADD, Op.SUB, Op.DIV), COMPLEX, in_place=(0, 1))
@kernel((Op.ADD, Op.SUB, Op.MUL), INTEGERS, in_place=(0, 1), plan=PlainArithmetic)
def plain(plan: PlainArithmetic, a: Array, b: Array, out: Array) -> Steps:
    steps = [partial(_UFUNCS[plan.op], a, b, out)]
    return [*steps, *clamp(out, plan.bounds)] if plan.bounds else steps


@formula(Op.MUL, COMPLEX, in_place=(0, 1))
def multiply_complex(plan: PlainArithmetic, a: Array, b: Array) -> Array:
    """By parts, because NumPy's complex product uses fused multiply-adds on some CPUs."""
    result = np.asarray(a.real * b.real - a.imag * b.imag, a.dtype)
    result.imag = a.real * b.imag + a.imag * b.real
    return result


@formula(Op.DIV, INTEGERS, in_place=(0, 1), plan=PlainArithmetic)
def divide_integers(plan: PlainArithmetic, a: Array, b: Array) -> Array:
    refuse_zero(b)
    assert plan.bounds
    return np.asarray(np.clip((a - np.fmod(a, b)) // b, *plan.bounds))  # rounds toward zero


kernel((Op.ADD, Op.SUB, Op.MUL), QUANTIZED, in_place=(0, 1), plan=QuantizedBinary)(bind_quantized)


@kernel(Op.DIV, QUANTIZED, in_place=(0, 1), plan=QuantizedBinary)
def divide_codes(plan: QuantizedDiv, a: Array, b: Array, out: Array) -> Steps:
    return [partial(refuse_zero, b, plan.b_zero_point), *bind_quantized(plan, a, b, out)]

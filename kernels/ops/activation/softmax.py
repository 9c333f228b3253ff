"""SOFTMAX and LOG_SOFTMAX, along the last axis."""

from functools import cache, lru_cache, partial
from typing import Any, Self

import numpy as np

from oneop.kernels.builtin import formula, kernel, prepare
from oneop.kernels.machine.scratch import scratch
from oneop.kernels.node import Node
from oneop.kernels.numerics import fixed_math
from oneop.kernels.numerics.fixed_point import (
    INT32_MAX,
    INT32_MIN,
    Rescale,
    high_product,
    multiply,
    shift_right,
    split_multiplier,
)
from oneop.kernels.numerics.libm import apply_c, c_function_for, widened
from oneop.kernels.numerics.lut import interpolate, knots
from oneop.kernels.operand import Operand, require
from oneop.kernels.plan import Parameters, Plan
from oneop.kernels.steps import Step, Steps
from oneop.kernels.types import EIGHT_BIT, FLOATS
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.quantization import Quantization
from oneop.schema.records import dataclass
from oneop.schema.values import Array, frozen, integer_range

from .outputs import fixed_output
from .table_softmax import TableSoftmax

# The integer bits of the 8-bit kernels' fixed-point numbers.
DIFFERENCE_BITS = 5
SUM_BITS = 12
_LOG_OUTPUT_BITS = 4


@dataclass(frozen=True)
class FloatSoftmax:
    """If `exact`, it calls the C library, sums each row in index order, and divides by the sum."""

    beta: float
    exact: bool


@dataclass(frozen=True)
class DifferenceScaling:
    """Takes a code less its row's largest to a fixed-point real, with DIFFERENCE_BITS."""

    fraction: int
    exponent: int
    least: int  # smaller differences are out of reach, and count for nothing

    @classmethod
    @lru_cache(256)
    def of(cls, step: float) -> Self:
        point = 31 - DIFFERENCE_BITS
        fraction, exponent = map(int, split_multiplier(min(step * 2**point, INT32_MAX)))
        return cls(
            fraction, exponent, -int(min((2**DIFFERENCE_BITS - 1) * 2.0 ** (point - exponent), INT32_MAX))
        )

    def parameters(self) -> Parameters:
        return {"input_multiplier": self.fraction, "input_left_shift": self.exponent, "diff_min": self.least}


@dataclass(frozen=True, eq=False)
class Softmax8(Plan):
    scaling: DifferenceScaling
    # By how many codes a value lies below its row's largest: 256 fractions of 31 bits.
    exponentials: Array
    output_bits: int
    lowest: int  # the output's least code, which stands for 0

    def parameters(self) -> Parameters:
        return self.scaling.parameters() | {"exponentials": self.exponentials.copy()}


@dataclass(frozen=True, eq=False)
class Softmax16(Plan):
    rescale: Rescale  # takes differences of -10..0 to -65535..0
    exp_lut: Array  # of exp(x) over -10..0
    reciprocal_lut: Array  # of 1 / (1 + x) over 0..1

    def parameters(self) -> Parameters:
        luts = {
            "exp_lut": self.exp_lut.astype(np.int16),
            "reciprocal_lut": self.reciprocal_lut.astype(np.int16),
        }
        return self.rescale.parameters() | luts


@dataclass(frozen=True, eq=False)
class LogSoftmax8(Plan):
    scaling: DifferenceScaling
    differences: Array  # indexed as `Softmax8.exponentials`; fixed-point reals, with DIFFERENCE_BITS
    exponentials: Array
    highest: int  # the output's greatest code, which stands for 0

    def parameters(self) -> Parameters:
        return self.scaling.parameters() | {"exponentials": self.exponentials.copy()}


@prepare(
    Op.SOFTMAX,
    inputs=("input",),
    defaults={"beta": 1.0},
    versions={4: Type.FLOAT16, 3: Type.INT16, 2: Type.INT8},
    example="f32[1, 4]",
)
def softmax(node: Node) -> FloatSoftmax | Plan:
    x, beta = _rows(node), node.options.beta
    if x.type in FLOATS:
        node.output(x.shape, x)
        return FloatSoftmax(beta, exact=node.exact)
    require(0 <= beta < np.inf, f"beta must be finite and not negative for {x}; got {beta}")
    if x.type == Type.INT16:
        fixed_output(node, x.type, 2**-15, 0)
        luts = _int16_luts(np.float32 if node.profile.softmax_tables_in_float32 else np.float64)
        return Softmax16(node.rescale(x.scale, beta, over=10 / 65535), *luts)
    type = Type.INT16 if node.declared_type(x.type) == Type.INT16 else x.type
    lowest, bits = integer_range(type)[0], 16 if type == Type.INT16 else 8
    if type == Type.INT8:
        fixed_output(node, type, 2**-bits, lowest)
    else:  # LiteRT lets these declare any quantization, and ignores it
        node.output(x.shape, type, Quantization.of(2**-bits, lowest))
    if node.profile.softmax_in_float32:
        return TableSoftmax.of(x, beta, node.outputs[0])
    scaling = DifferenceScaling.of(x.scale * beta)
    return Softmax8(scaling, _tables(scaling)[1], bits, lowest)


@prepare(
    Op.LOG_SOFTMAX, inputs=("input",), versions={2: Type.INT8}, float_error="absolute", example="f32[1, 4]"
)
def log_softmax(node: Node) -> FloatSoftmax | Plan:
    x = _rows(node)
    if x.type in FLOATS:
        node.output(x.shape, x)
        return FloatSoftmax(beta=1.0, exact=node.exact)
    highest = integer_range(x.type)[1]
    fixed_output(node, x.type, 2**-_LOG_OUTPUT_BITS, highest)
    if node.profile.softmax_in_float32:
        return TableSoftmax.of(x, 1.0, node.outputs[0])
    scaling = DifferenceScaling.of(x.scale)
    return LogSoftmax8(scaling, *_tables(scaling), highest)


def _rows(node: Node) -> Operand:
    (x,) = node.inputs
    x.require_least_rank(1)
    return x


@lru_cache(256)
def _tables(scaling: DifferenceScaling) -> tuple[Array, Array]:
    """Each difference of codes in fixed point, and its exponential. Out of reach, both are least."""
    below = np.arange(256)
    in_reach = -below >= scaling.least
    differences = multiply(-below * in_reach, scaling.fraction, scaling.exponent)
    exponentials = fixed_math.exp_of_negative(differences, DIFFERENCE_BITS)
    return frozen(np.where(in_reach, differences, INT32_MIN)), frozen(exponentials * in_reach)


@cache
def _int16_luts(real: Any) -> tuple[Array, Array]:
    step = real(2 / 65535)
    return (
        knots(partial(apply_c, "exp"), real(10 / 65535), 32767, step),
        knots(lambda x: 1 / (1 + x), real(1 / 65535), -32768, step),
    )


@kernel(Op.SOFTMAX, FLOATS, in_place=(0,))
def float_softmax(plan: FloatSoftmax, x: Array, out: Array) -> Steps:
    work = out if out.itemsize >= 4 else scratch(out.shape, np.float32)
    per_row = scratch((*x.shape[:-1], 1), work.dtype)
    steps: list[Step] = [
        partial(np.maximum.reduce, x, axis=-1, dtype=work.dtype, out=per_row, keepdims=True),
        partial(np.subtract, x, per_row, work),
    ]
    if plan.beta != 1:
        steps.append(partial(np.multiply, work, plan.beta, work))
    if plan.exact:
        running = scratch(work.shape, work.dtype)
        totals = running[..., -1:]
        steps.append(partial(c_function_for("exp", work.dtype), work, work))
        steps.append(partial(np.add.accumulate, work, axis=-1, out=running))  # `reduce` would sum pairwise
        if out.dtype == np.float16:  # LiteRT keeps the exponentials in the output, and so rounds them
            steps += [partial(np.copyto, out, work), partial(np.copyto, work, out)]
    else:
        totals = per_row
        steps.append(partial(np.exp, work, work))
        steps.append(partial(np.add.reduce, work, axis=-1, out=totals, keepdims=True))
    return [*steps, partial(np.divide, work, totals, out, casting="unsafe")]


@formula(Op.SOFTMAX, EIGHT_BIT, in_place=(0,), plan=Softmax8)
def softmax8(plan: Softmax8, x: Array) -> Array:
    exponentials = plan.exponentials[_below_largest(x)]
    inverse, magnitude = fixed_math.reciprocal(_total(exponentials), SUM_BITS)
    shares = shift_right(high_product(exponentials, inverse), magnitude + 31 - plan.output_bits)
    return np.asarray(np.minimum(shares, 2**plan.output_bits - 1) + plan.lowest)


@formula(Op.SOFTMAX, [Type.INT16], in_place=(0,))
def softmax16(plan: Softmax16, x: Array) -> Array:
    exponentials = interpolate(plan.exp_lut, _to_int16(plan.rescale(-_below_largest(x)) + 32767))
    total = exponentials.sum(-1, keepdims=True)
    length = fixed_math.bit_length(total)
    mantissa = shift_right(total << 17, length)  # 1..2, with 16 fractional bits
    inverse = interpolate(plan.reciprocal_lut, _to_int16(mantissa - 3 * 2**15))
    return _to_int16(shift_right(exponentials * inverse, length - 1))


@formula(Op.LOG_SOFTMAX, FLOATS, in_place=(0,))
def float_log_softmax(plan: FloatSoftmax, x: Array) -> Array:
    x = widened(x)
    shifted = x - x.max(-1, keepdims=True)
    if plan.exact:
        totals = np.add.accumulate(apply_c("exp", shifted), axis=-1)[..., -1:]
        return np.asarray(shifted - apply_c("log", totals))
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


@formula(Op.LOG_SOFTMAX, EIGHT_BIT, in_place=(0,), plan=LogSoftmax8)
def log_softmax8(plan: LogSoftmax8, x: Array) -> Array:
    below = _below_largest(x)
    total = _total(plan.exponentials[below])
    excess = np.maximum(fixed_math.bit_length(total) - 31, 0)  # a long row can outgrow 32 bits
    log_total = fixed_math.log(total >> excess, SUM_BITS + excess, DIFFERENCE_BITS)
    steps = shift_right(plan.differences[below] - log_total, 31 - DIFFERENCE_BITS - _LOG_OUTPUT_BITS)
    return np.asarray(np.maximum(steps, -255) + plan.highest)


def _below_largest(x: Array) -> Array:
    return np.asarray(np.subtract(x.max(-1, keepdims=True), x, dtype=np.int64))


def _total(exponentials: Array) -> Array:
    return np.asarray(shift_right(exponentials, SUM_BITS).sum(-1, keepdims=True))


def _to_int16(x: Array) -> Array:
    return np.asarray(np.clip(x, -32768, 32767))

"""LOGISTIC and TANH."""

from functools import partial

import numpy as np

from oneop.kernels.builtin import formula, prepare
from oneop.kernels.node import Node
from oneop.kernels.numerics import fixed_math
from oneop.kernels.numerics.fixed_point import multiply, shift_right, split_multiplier
from oneop.kernels.numerics.libm import apply_c, widened
from oneop.kernels.numerics.lut import Lookup, centred_codes, exact_log2, tabulate, tabulate_to_even
from oneop.kernels.numerics.sigmoid_table import interpolated_logistic, interpolated_tanh
from oneop.kernels.operand import Operand, require
from oneop.kernels.ops import delegation
from oneop.kernels.ops.elementwise.lookup import lookup_kernel
from oneop.kernels.ops.elementwise.unary import Unary
from oneop.kernels.types import FLOATS
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.quantization import Quantization
from oneop.schema.values import Array, integer_range

from .outputs import fixed_output

_INPUT_BITS = 4  # integer bits, in tflite-micro's 8-bit kernels
# Below this, LiteRT's float LOGISTIC gives `exp(x)`, which is too large by up to 1 part in 8,000.
LOGISTIC_CUTOFF = -9.0
LOGISTIC_SATURATION = 16.619047164916992  # above this, it gives 1


@prepare(
    Op.LOGISTIC,
    Op.TANH,
    inputs=("input",),
    versions={3: Type.INT16, 2: Type.INT8},
    float_error="absolute",
    example="f32[1, 4]",
)
def sigmoid(node: Node) -> Unary | Lookup:
    (x,), is_tanh = node.inputs, node.op == Op.TANH
    if x.type in FLOATS:
        node.output(x.shape, x)
        return Unary(node.op, exact=node.exact)
    if x.type == Type.INT16:
        out = fixed_output(node, x.type, 2**-15, 0)
        exponent, exact_exponents = exact_log2(x.scale) or 0, (-12, -11) if is_tanh else (-12,)
        if node.profile.int16_sigmoids_in_fixed_point and exponent in exact_exponents:
            reals = fixed_math.shift_left(centred_codes(x), exponent + 12, bits=16)
            return Lookup.of((fixed_math.tanh if is_tanh else fixed_math.logistic)(reals, 3, bits=16), out)
        interpolated = interpolated_tanh if is_tanh else interpolated_logistic
        return Lookup.of(interpolated(_positions(x, exact_exponents)), out)
    lowest = integer_range(x.type)[0]
    usual = Quantization.of(2**-7, lowest + 128) if is_tanh else Quantization.of(2**-8, lowest)
    out = node.output(x.shape, x.type, usual)
    require(is_tanh or out.scale == 2**-8, f"{out} must have the scale 1/256; it has {out.scale}")
    if node.profile.int8_sigmoids_in_fixed_point and x.type == Type.INT8:
        return Lookup.of(_tflm_codes(x, is_tanh), out)
    node.offer(delegation.unary)
    if node.profile.tables_round_to_even:
        return tabulate_to_even(partial(apply_c, "tanh") if is_tanh else _logistic_in_float64, x, out)
    return tabulate(partial(apply_c, "tanh") if is_tanh else _logistic, x, out)


def _logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + apply_c("exp", -x)))


def _logistic_in_float64(x: Array) -> Array:
    return _logistic(x.astype(np.float64))


def _tflm_codes(x: Operand, is_tanh: bool) -> Array:
    """tflite-micro computes in fixed point, and assumes the usual output quantization."""
    point = 31 - _INPUT_BITS
    codes, (fraction, exponent) = centred_codes(x), split_multiplier(x.scale * 2**point)
    in_reach = np.abs(codes) < np.floor((2**_INPUT_BITS - 1) * 2.0 ** (point - exponent))
    in_reach |= (codes == 0) & (exponent > 62)  # where its radius is undefined
    real = multiply(codes * in_reach, fraction, exponent)
    if is_tanh:
        results = shift_right(fixed_math.tanh(real, _INPUT_BITS), 24)
    else:
        results = shift_right(fixed_math.logistic(real, _INPUT_BITS), 23) - 128
    return np.where(in_reach, results, np.where(codes > 0, 127, -128))


def _positions(x: Operand, exact_exponents: tuple[int, ...]) -> Array:
    """Every code's real value times 3 * 4096, through a multiplier that is cut to 15 bits."""
    exponent = exact_log2(x.scale)
    multiplier = 3 * 4096 * (2.0**exponent if exponent and exponent in exact_exponents else x.scale)
    shift = int(np.clip(np.floor(np.log2(32767 / multiplier)), 0, 31))
    fraction = int(min(multiplier * 2**shift, 2**31))
    return np.asarray((centred_codes(x) * fraction + (1 << shift >> 1)) >> shift)


@formula(Op.LOGISTIC, FLOATS, in_place=(0,))
def logistic_floats(plan: Unary, x: Array) -> Array:
    x = widened(x)
    if not plan.exact or x.dtype == np.float64:
        return np.asarray(1 / (1 + np.exp(-x)))
    is_tiny = x < LOGISTIC_CUTOFF
    exponential = apply_c("exp", np.where(is_tiny, x, -x))
    return np.where(x > LOGISTIC_SATURATION, 1, np.where(is_tiny, exponential, 1 / (1 + exponential)))


@formula(Op.TANH, FLOATS, in_place=(0,))
def tanh_floats(plan: Unary, x: Array) -> Array:
    return apply_c("tanh", x) if plan.exact else np.asarray(np.tanh(x))


lookup_kernel(Op.LOGISTIC, Op.TANH)

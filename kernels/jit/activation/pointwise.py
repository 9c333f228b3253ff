"""The elementwise activations on float32. Their quantized forms are LUTs."""

import numpy as np

from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory, patched
from oneop.kernels.jit.codegen.values import F32, F64, Value, clamp, intrinsic, maximum, select, unify
from oneop.kernels.jit.elementwise.arithmetic import CallC, exact_or_fast
from oneop.kernels.jit.expressions.bound import Function, Staged, WithScalars
from oneop.kernels.jit.expressions.stages import Clamp
from oneop.kernels.jit.fusion.roles import Tensor, always, elementwise
from oneop.kernels.jit.numerics import functions
from oneop.kernels.jit.numerics.libm import RANGES, call_c
from oneop.kernels.numerics.activation import Bounds
from oneop.kernels.ops.activation.gelu import Gelu
from oneop.kernels.ops.activation.gelu_polynomials import Float32Gelu
from oneop.kernels.ops.activation.hard_swish import OrderedHardSwish, Sixth
from oneop.kernels.ops.activation.rectifiers import LeakyRelu
from oneop.kernels.ops.activation.sigmoids import LOGISTIC_CUTOFF, LOGISTIC_SATURATION
from oneop.kernels.ops.elementwise.unary import Unary
from oneop.kernels.types import FLOAT32
from oneop.schema.enums import Op


def _exact_elu(x: Value) -> Value:
    is_negative = x < 0
    return select(is_negative, call_c("expm1f", select(is_negative, x, 0)), x)  # at 0 it returns at once


def _exact_logistic(x: Value) -> Value:
    is_tiny = x < LOGISTIC_CUTOFF
    exponential = call_c("expf", select(is_tiny, maximum(x, RANGES["expf"][0]), -x), in_range=True)
    return select(is_tiny, exponential, 1 / select(x > LOGISTIC_SATURATION, 1, 1 + exponential))


def _exact_hard_swish(x: Value) -> Value:
    return x * clamp(x + 3, 0, 6) / 6


def _sixth_first(x: Value) -> Value:
    return x * (1 / 6) * clamp(x + 3, 0, 6)


def _sixth_in_gate(x: Value) -> Value:
    """In float64, as not every CPU has a fused multiply-add."""
    return x * clamp(x.to(F64) * float(np.float32(1 / 6)) + 0.5, 0, 1).to(F32)


@elementwise(Op.HARD_SWISH, FLOAT32, plan=OrderedHardSwish)
def hard_swish_in_order(plan: OrderedHardSwish, *tensors: Tensor) -> Function:
    orders = {Sixth.FIRST: _sixth_first, Sixth.LAST: functions.hard_swish, Sixth.IN_GATE: _sixth_in_gate}
    return orders[plan.sixth]


elementwise(Op.PRELU, FLOAT32)(always(functions.prelu))
elementwise(Op.TANH, FLOAT32)(exact_or_fast(CallC("tanhf"), functions.tanh))
elementwise(Op.ELU, FLOAT32)(exact_or_fast(_exact_elu, functions.elu))
elementwise(Op.LOGISTIC, FLOAT32)(exact_or_fast(_exact_logistic, functions.logistic))
elementwise(Op.HARD_SWISH, FLOAT32, plan=Unary)(exact_or_fast(_exact_hard_swish, functions.hard_swish))


@elementwise((Op.RELU, Op.RELU6, Op.RELU_N1_TO_1, Op.RELU_0_TO_1), FLOAT32)
def relu(plan: Bounds, *tensors: Tensor) -> Function:
    return Staged(None, [Clamp(*plan)])


@elementwise(Op.LEAKY_RELU, FLOAT32)
def leaky_relu(plan: LeakyRelu, *tensors: Tensor) -> Function:
    return WithScalars(functions.leaky_relu, [Memory(np.array(plan.alpha, np.float32))])


@elementwise(Op.GELU, FLOAT32, when=lambda plan, _: not plan.scalar_tail)
def gelu(plan: Gelu, *tensors: Tensor) -> Function:
    if plan.approximate:
        return _gelu_through_tanh if plan.exact else functions.gelu_through_tanh
    return _gelu_through_erfc if plan.exact else functions.gelu


def _floor(x: Value) -> Value:
    return intrinsic("floor", x)


def _fused(a: Value, b: Value | float, c: Value) -> Value:
    if isa().has_fma:
        return intrinsic("fma", a, b, c)
    a, b, c = (x.to(F64) for x in unify(a, b, c))
    return (a * b + c).to(F32)


_GELU = Float32Gelu(
    select=select,
    clamp=clamp,
    floor=_floor,
    ldexp=functions.scaled_down,
    fused=_fused,
    patched=patched,
)


def _gelu_through_tanh(x: Value) -> Value:
    result: Value = _GELU.through_tanh(x)
    return result


def _gelu_through_erfc(x: Value) -> Value:
    result: Value = _GELU.through_erfc(x)
    return result

"""Elementwise arithmetic on floats and plain integers, and that which treats codes as plain numbers."""

from oneop.kernels.jit.codegen.values import Value, clamp, intrinsic, select
from oneop.kernels.jit.expressions.bound import Function, Staged
from oneop.kernels.jit.expressions.stages import Clamp
from oneop.kernels.jit.fusion.roles import FunctionMaker, Tensor, always, elementwise
from oneop.kernels.jit.numerics import elementary, functions
from oneop.kernels.jit.numerics.libm import call_c
from oneop.kernels.ops.elementwise.arithmetic import PlainArithmetic
from oneop.kernels.ops.elementwise.power import FINITE_FLOAT32, Power, by_squaring
from oneop.kernels.ops.elementwise.unary import Unary
from oneop.kernels.types import FLOAT32, INDICES, QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.records import dataclass

NUMBERS = FLOAT32 | QUANTIZED | INDICES  # that vectors hold


def add(a: Value, b: Value) -> Value:
    return a + b


def subtract(a: Value, b: Value) -> Value:
    return a - b


def multiply(a: Value, b: Value) -> Value:
    return a * b


def divide(a: Value, b: Value) -> Value:
    return a / b


def larger(a: Value, b: Value) -> Value:
    return select(a > b, a, b)


def smaller(a: Value, b: Value) -> Value:
    return select(a < b, a, b)


def _floor(x: Value) -> Value:
    return intrinsic("floor", x)


def _ceil(x: Value) -> Value:
    return intrinsic("ceil", x)


def _round_to_even(x: Value) -> Value:
    """As in LiteRT, a negative value that rounds to zero gives +0."""
    rounded = intrinsic("roundeven", x)
    return select(x < 0, rounded + 0, rounded)


def _with_activation(function: Function) -> FunctionMaker:
    return lambda plan, *tensors: Staged(function, [Clamp(*plan.bounds)])


@dataclass(frozen=True)
class CallC:
    name: str

    def __call__(self, value: Value) -> Value:
        return call_c(self.name, value)


def exact_or_fast(exact: Function, fast: Function) -> FunctionMaker:
    return lambda plan, *tensors: exact if plan.exact else fast


elementwise(Op.ADD, NUMBERS, plan=PlainArithmetic)(_with_activation(add))
elementwise(Op.SUB, NUMBERS, plan=PlainArithmetic)(_with_activation(subtract))
elementwise(Op.MUL, NUMBERS, plan=PlainArithmetic)(_with_activation(multiply))
elementwise(Op.DIV, FLOAT32)(_with_activation(divide))
elementwise(Op.STABLEHLO_ADD, NUMBERS)(always(add))
elementwise(Op.STABLEHLO_MULTIPLY, NUMBERS)(always(multiply))
elementwise(Op.MAXIMUM, NUMBERS)(always(larger))
elementwise(Op.MINIMUM, NUMBERS)(always(smaller))
elementwise(Op.SQUARED_DIFFERENCE, FLOAT32)(always(functions.squared_difference))
elementwise(Op.ABS, FLOAT32 | INDICES, plan=Unary)(always(Value.__abs__))
elementwise(Op.NEG, NUMBERS)(always(Value.__neg__))
elementwise(Op.SQUARE, FLOAT32 | INDICES, plan=Unary)(always(functions.square))
elementwise(Op.SQRT, FLOAT32)(always(functions.sqrt))
elementwise(Op.RSQRT, FLOAT32)(always(functions.rsqrt))
elementwise(Op.FLOOR, FLOAT32)(always(_floor))
elementwise(Op.CEIL, FLOAT32)(always(_ceil))
elementwise(Op.ROUND, FLOAT32)(always(_round_to_even))
elementwise(Op.EXP, FLOAT32)(exact_or_fast(CallC("expf"), functions.exp))
elementwise(Op.LOG, FLOAT32)(exact_or_fast(CallC("logf"), elementary.log))
elementwise(Op.SIN, FLOAT32)(exact_or_fast(CallC("sinf"), elementary.sin))
elementwise(Op.COS, FLOAT32)(exact_or_fast(CallC("cosf"), elementary.cos))


@dataclass(frozen=True)
class _WholePower:
    exponent: int

    def __call__(self, base: Value, exponent: Value) -> Value:
        result: Value = by_squaring(base, self.exponent, lambda x: clamp(x, *FINITE_FLOAT32))
        return result


@elementwise(Op.POW, FLOAT32, when=lambda plan, _: plan.whole_exponent)
def whole_power(plan: Power, *tensors: Tensor) -> Function:
    assert plan.whole_exponent
    return _WholePower(plan.whole_exponent)

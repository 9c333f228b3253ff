"""DIV of integers and 8-bit codes. One step looks for a zero among the divisors, so the next cannot trap."""

from functools import partial

from oneop.kernels.builtin import kernel
from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory, Variable, Work, spans, when
from oneop.kernels.jit.codegen.sizes import Size
from oneop.kernels.jit.codegen.values import BOOL, F64, I32, I64, Value, constant, select
from oneop.kernels.jit.expressions.bound import Staged, start_of
from oneop.kernels.jit.expressions.pointwise import pointwise
from oneop.kernels.jit.expressions.stages import Clamp
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.jit.runtime.scheduler import hand_back
from oneop.kernels.ops.elementwise.arithmetic import PlainArithmetic
from oneop.kernels.ops.elementwise.quantized_binary import QuantizedBinary, refuse_zero
from oneop.kernels.steps import Steps
from oneop.kernels.types import EIGHT_BIT, INDICES
from oneop.schema.enums import Op
from oneop.schema.values import Array

from .lookup import table_of_pairs


@kernel(Op.DIV, INDICES, target="jit", in_place=(0, 1), plan=PlainArithmetic)
def divide_integers(plan: PlainArithmetic, a: Array, b: Array, out: Array) -> Steps:
    assert plan.bounds
    return [_check(b), *pointwise(Staged(_quotient, [Clamp(*plan.bounds)]), [a, b], out)]


@kernel(Op.DIV, EIGHT_BIT, target="jit", in_place=(0, 1), plan=QuantizedBinary)
def divide_codes(plan: QuantizedBinary, a: Array, b: Array, out: Array) -> Steps:
    return [_check(b, plan.b_zero_point), *pointwise(table_of_pairs(plan, a.dtype, out.dtype), [a, b], out)]


def _check(divisors: Array, zero: int = 0) -> Native:
    refuse = partial(refuse_zero, divisors, zero)
    return Native(_find_zero, start_of(divisors), Size(divisors.size), Size(zero), fallback=refuse)


def _find_zero(work: Work, divisors: Memory, count: Value, zero: Value) -> None:
    found = Variable(constant(0, BOOL, isa().lanes))
    for start, lanes in spans(count, isa().lanes):
        found.set(found.get() | (divisors + start).load(lanes).to(I64).equals(zero).or_else(0))
    with when(found.get().any()):
        hand_back(work)


def _quotient(a: Value, b: Value) -> Value:
    """Toward zero. The least value over -1 wraps, where the instruction would trap."""
    divisor = select(b.equals(-1) | b.equals(0), 1, b)  # lanes past the end hold zeros
    # CPUs divide vectors of floats only, and float64 is exact enough for 32 bits.
    whole = (a.to(F64) / divisor.to(F64)).to(I32) if a.dtype != I64 else a / divisor
    return select(b.equals(-1), -a, whole)

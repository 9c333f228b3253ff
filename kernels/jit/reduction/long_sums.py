"""A float32 sum in index order, without waiting for each addition before the next.

While the total keeps its exponent, each addition rounds to the same unit. So the totals within a vector can
be guessed at once: round each term to that unit, and take prefix sums of the integers. One vector addition
then checks that each total is the last plus its term. A tie or a new exponent may spoil the guess, and then
the vector is added lane by lane. The check alone makes the result exact.
"""

from collections.abc import Callable

from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Variable, loop, on_stack, when
from oneop.kernels.jit.codegen.values import F32, I32, Index, Value, constant

_SIGN_AND_EXPONENT, _ONE_HALF = -(2**23), 2**22


def sum_in_order(vector: Callable[[Index, int], Value], count: Index, initial: float) -> Value:
    """`vector(start, lanes)` gives the terms."""
    width = isa().lanes
    total = Variable(constant(initial, F32, width).view(I32))  # its bits, in every lane
    middle = Variable(_middle_of_binade(total.get()))
    whole = count - count % width
    for start in loop(whole, width):
        terms, before = vector(start, width), total.get()
        steps = (middle.get().view(F32) + terms).view(I32) - middle.get()
        sums = _prefix_sums(steps)
        guesses = before + sums
        total.set(before + sums.pick([width - 1] * width))
        checked = (before - steps + sums).view(F32) + terms
        with when(checked.view(I32).differs(guesses).any()):
            running, stored = before.view(F32).lane(0), on_stack(terms)
            for lane in range(width):
                running += (stored + lane).load()
            total.set(running.splat(width).view(I32))
            middle.set(_middle_of_binade(total.get()))
    rest = Variable(total.get().view(F32).lane(0))
    for start in loop(count, start=whole):
        rest.set(rest.get() + vector(start, 1).lane(0))
    return rest.get()


def _middle_of_binade(bits: Value) -> Value:
    """A number with this one's sign and unit, and room on either side."""
    return bits & _SIGN_AND_EXPONENT | _ONE_HALF


def _prefix_sums(x: Value) -> Value:
    """Each round adds the last lane of every block's lower half to its upper half."""
    zeros = constant(0, x.dtype, x.lanes)
    for half in (2**power for power in range((x.lanes - 1).bit_length())):
        x += x.pick((k - k % half - 1 if k & half else x.lanes for k in range(x.lanes)), zeros)
    return x

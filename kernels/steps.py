"""What a bound kernel is: a list of calls that take no arguments."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .machine.scratch import is_constant, private

Step = Callable[[], object]
Steps = Sequence[Step]


class Owner(Protocol):
    """The operator that a step belongs to."""

    def attempt(self, step: Step) -> None:
        """Runs the step, and names the operator in any error."""


OwnedStep = tuple[Owner, Step]


@dataclass(frozen=True, eq=False)
class Copy:
    """Copies one view to another, broadcasting and casting. The jit target compiles these as they are."""

    source: Array
    out: Array

    def __call__(self) -> None:
        np.copyto(self.out, self.source, "unsafe")


@dataclass(frozen=True, eq=False)
class Guard:
    """A step that has nothing to do while a condition on the resources holds.

    A graph that is otherwise one native call skips its guards for as long as they are all met.
    """

    is_met: Callable[[], bool]
    meet: Callable[[], object]
    touches_values: bool = False  # if not, it may run ahead of the native steps around it

    def __call__(self) -> None:
        if not self.is_met():
            self.meet()


def derived(compute: Callable[..., Array], *sources: Array) -> tuple[Array, Steps]:
    """An array computed from operands that are usually constant, and the steps that keep it current.

    There are no steps if they are constant. Otherwise `compute` is first tried on zeros, for its shape.
    """
    if all(map(is_constant, sources)):
        value = compute(*sources)
        return private(value.shape, value.dtype, value), []
    sample = compute(*(s if is_constant(s) else np.zeros_like(s) for s in sources))
    array = private(sample.shape, sample.dtype)
    return array, [lambda: np.copyto(array, compute(*sources))]

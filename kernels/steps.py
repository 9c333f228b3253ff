"""What a bound kernel is: a list of calls that take no arguments."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..schema.values import Array
from .scratch import private

Step = Callable[[], object]
Steps = Sequence[Step]


class Joinable(ABC):
    """A step that runs faster in one call with its neighbours, and never fails."""

    @abstractmethod
    def __call__(self) -> object: ...

    @staticmethod
    @abstractmethod
    def join(steps: Sequence[Any], threads: int) -> Step: ...


@dataclass(frozen=True, eq=False)
class Copy:
    """Copies one view to another, broadcasting and casting. The jit target compiles these as they are."""

    source: Array
    out: Array

    def __call__(self) -> None:
        np.copyto(self.out, self.source, "unsafe")


def is_constant(array: Array) -> bool:
    return not array.flags.writeable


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

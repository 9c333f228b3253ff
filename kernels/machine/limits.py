"""What a model may ask of the machine."""

import math
from collections.abc import Hashable

import numpy as np

from oneop.kernels.operand import KernelError
from oneop.schema.records import dataclass
from oneop.schema.validate import MAX_DIMENSION, MAX_RANK
from oneop.schema.values import Shape

_TURN, _PRODUCTS = 20_000, 16  # the work of a turn of a Python loop, and the products in a unit of work
_WORK_BETWEEN_MARKS = 10**8


def usual_work(max_bytes: int) -> int:
    """Less memory means smaller models, which need less time too."""
    return max(32 * max_bytes, 2**31)


@dataclass(frozen=True)
class Limits:
    max_bytes: int = 16 << 30
    max_rank: int = MAX_RANK
    max_depth: int = 32  # subgraphs calling subgraphs
    max_iterations: int = 100_000  # of all loops together, in one invoke
    max_work: int = usual_work(max_bytes)  # of an operator, and of all subgraphs together, in one invoke

    def check_bytes(self, count: int, what: str) -> None:
        if count > self.max_bytes:
            raise KernelError(f"{what} needs {count:,} bytes, above max_bytes of {self.max_bytes:,}")

    def check_shape(self, shape: Shape, itemsize: int, name: str) -> None:
        if len(shape) > self.max_rank:
            raise KernelError(f"{name!r} has rank {len(shape)}, above max_rank of {self.max_rank}")
        if shape and not 0 <= min(shape) <= max(shape) <= MAX_DIMENSION:
            raise KernelError(f"{name!r} would have shape {list(shape)}; sizes are 0..{MAX_DIMENSION}")
        # Zeros count as ones: work on an empty tensor can still grow with its other dimensions.
        count = math.prod(filter(None, shape)) * itemsize
        if count > self.max_bytes:
            self.check_bytes(count, f"{name!r} of shape {list(shape)}")


@dataclass
class WorkBudget:
    """Counts work whose time can outgrow its memory. A unit is about a nanosecond."""

    limits: Limits
    what: str
    work: int = 0

    def charge(self, *, values: int = 0, products: int = 0, turns: int = 0) -> None:
        """Counts values that NumPy visits, products within matrices, and turns of a Python loop."""
        self.work += values + products // _PRODUCTS + turns * _TURN
        if self.work > self.limits.max_work:
            raise KernelError(
                f"{self.what} takes {self.work:,} units of work, above max_work of {self.limits.max_work:,}"
            )


class Meter:
    """The turns and the work of the subgraphs in one invoke. Compiled loops count in the same words.

    They call `charge` only once a count passes its mark, which also gives Ctrl-C its chance.
    """

    TURNS, WORK, TURNS_MARK, WORK_MARK = range(4)

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.words = np.zeros(4, np.int64)
        self._counts = self.words.data
        self._counts[self.TURNS_MARK] = min(limits.max_iterations, 2**62)

    def reset(self) -> None:
        self._counts[self.TURNS] = self._counts[self.WORK] = 0
        self._counts[self.WORK_MARK] = min(_WORK_BETWEEN_MARKS, self._limits.max_work)

    def charge(self, *, turns: int = 0, work: int = 0) -> None:
        counts, limits = self._counts, self._limits
        counts[self.TURNS] += turns
        if counts[self.TURNS] > limits.max_iterations:
            raise KernelError(f"it loops more than max_iterations of {limits.max_iterations:,}")
        work += counts[self.WORK]
        WorkBudget(limits, "running subgraphs").charge(values=work)
        counts[self.WORK], counts[self.WORK_MARK] = work, min(work + _WORK_BETWEEN_MARKS, limits.max_work)


class Budget:
    """The bytes that one interpreter holds, by owner."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.total = 0
        self._held: dict[Hashable, int] = {}

    def hold(self, owner: Hashable, count: int, what: object) -> None:
        """Replaces what `owner` held. Call it before allocating."""
        total = self.total - self._held.get(owner, 0) + count
        if total > self.limits.max_bytes:
            self.limits.check_bytes(total, f"with {count:,} for {what}, the model")
        self.total, self._held[owner] = total, count

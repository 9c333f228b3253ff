"""An expression as kernels take it: numbered terms, over strided arrays that all have one shape."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from oneop.kernels.index_maps import Box
from oneop.kernels.jit.codegen.language import Memory, Pointer
from oneop.kernels.jit.codegen.values import F32, Index, Value, concatenate
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape

from .stages import Site, Stage

# A module's function or a frozen dataclass, so that its description tells what code it writes. It takes
# vectors of one length. Booleans are bytes, 0 or 1.
Function = Callable[..., Value]


class Term(NamedTuple):
    function: Function
    arguments: tuple[int, ...]  # the operands are numbered first, and then the terms


def evaluate(terms: Sequence[Term], operands: Sequence[Value]) -> Value:
    """The last term, or the only operand."""
    values = list(operands)
    for function, arguments in terms:
        values.append(function(*(values[k] for k in arguments)))
    return values[-1]


@dataclass(frozen=True, eq=False)
class BoundExpression:
    """Its shape may split or join the axes of the tensor that it stands for; the order is row-major."""

    terms: Sequence[Term]
    operands: Sequence[Array]
    shape: Shape

    @classmethod
    def of(cls, array: Array) -> Self:
        return cls((), [array], array.shape)

    @classmethod
    def applying(cls, function: Function, operands: Sequence[Array], shape: Shape) -> Self:
        arrays = [
            x if x.shape == shape else np.broadcast_to(x.reshape(()) if x.size == 1 else x, shape)
            for x in operands
        ]
        return cls([Term(function, tuple(range(len(arrays))))], arrays, shape)

    def with_operands(self, operands: Sequence[Array]) -> "BoundExpression":
        return BoundExpression(self.terms, operands, operands[0].shape)


class Masked(NamedTuple):
    """An operand that is `inside` within a box, and `fill` around it."""

    inside: Array
    mask: Box
    fill: Array


@dataclass(frozen=True)
class Staged:
    """A function followed by stages, whose arrays are tables and scalars."""

    function: Function | None  # None passes its one operand on
    stages: Sequence[Stage]

    def __call__(self, *values: Value) -> Value:
        value = self.function(*values) if self.function else values[0]
        return Site((), 0, 0, value.lanes).apply(value, self.stages)


@dataclass(frozen=True)
class WithScalars:
    """A function whose last arguments are read at run time, so that other values need no other code."""

    function: Function
    scalars: Sequence[Memory]

    def __call__(self, *values: Value) -> Value:
        return self.function(*values, *(scalar.constant() for scalar in self.scalars))


def start_of(array: Array) -> Memory:
    """An array's first element, for a kernel that is told the strides apart from it.

    Types that only copies take are seen as their bits.
    """
    first = array[(0,) * array.ndim + (...,)]
    if first.dtype.kind in "biu" or first.dtype == F32:
        return Memory(first)
    return Memory(first.view(f"u{first.itemsize}"))


def load(start: Pointer, step: Index, lanes: int) -> Value:
    """A vector of elements that lie `step` apart. Unless that is 0 or 1, all its lanes must exist."""
    if isinstance(step, int) and step in (0, 1):
        return start.load(lanes) if step else start.load().splat(lanes)
    return concatenate([(start + k * step).load(1) for k in range(lanes)])

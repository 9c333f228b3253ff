"""The outcome of partitioning: groups of operators, each of which one kernel computes."""

from collections.abc import Callable, Sequence
from dataclasses import field

from oneop.kernels.jit.expressions.tree import Expression
from oneop.kernels.target import KernelCall, Slot
from oneop.kernels.views import View
from oneop.schema.records import dataclass
from oneop.schema.values import Shape

from .roles import TakesEpilogue


@dataclass(eq=False)
class Feed:
    """A loop nest that gives a head one of its inputs, which so needs no memory: a prologue."""

    expression: Expression
    shape: Shape  # of the loops, along each of which each load has a stride
    tensor: Slot
    accepts: Callable[[Expression], bool]


@dataclass(frozen=True, eq=False)
class Head:
    """An operator with loops of its own, such as a product, a pool or a reduction."""

    binder: TakesEpilogue
    plan: object
    feeds: Sequence[Feed]  # its first inputs
    arguments: Sequence[Slot | None]  # and the rest
    packed: Sequence[int]  # the positions of the inputs that it takes packed
    result: Slot


@dataclass(eq=False)
class Store:
    """A loop nest that writes the elements `place` of a group's output. With a head, it is an epilogue."""

    expression: Expression
    shape: Shape
    place: View
    head: Head | None = None


@dataclass(eq=False)
class Group:
    """Its stores cover its output. With none, it is a single operator that runs its own kernel."""

    outputs: Sequence[Slot]
    reason: str  # why its output is stored, and not computed by the kernels that read it
    stores: list[Store] = field(default_factory=list)
    members: list[KernelCall] = field(default_factory=list)  # in the graph's order

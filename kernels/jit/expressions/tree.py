"""Immutable, typed expressions over tensors that have no memory yet.

An expression gives one value for each point of a loop nest, in row-major order. A node that is used twice
is one object, so it is computed once.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from oneop.kernels.index_maps import Box
from oneop.kernels.jit.codegen.values import DType
from oneop.kernels.target import Slot
from oneop.kernels.views import View
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .bound import Function, Term


class Load(NamedTuple):
    tensor: Slot
    view: View  # the element that each point reads

    @classmethod
    def whole(cls, tensor: Slot) -> "Load":
        return cls(tensor, View.whole(tensor.operand.size))


@dataclass(frozen=True, eq=False)
class Apply:
    function: Callable[[], Function]  # made while binding, as it may need tables in private memory
    arguments: "tuple[Expression, ...]"
    tensor: Slot  # that the operator would have stored, which gives the type


@dataclass(frozen=True, eq=False)
class HeadResult:
    """What the head of the kernel computed for this point."""

    tensor: Slot


@dataclass(frozen=True, eq=False)
class Constant:
    value: Array  # a scalar


@dataclass(frozen=True, eq=False)
class Select:
    """A masked load: points inside the mask take a tensor's elements in order, and the rest a constant."""

    mask: Box
    tensor: Slot
    otherwise: Constant


Leaf = Load | HeadResult | Constant | Select
Expression = Leaf | Apply


def type_of(expression: Expression) -> DType:
    return expression.value.dtype if isinstance(expression, Constant) else expression.tensor.operand.dtype


def nodes(expression: Expression) -> tuple[list[Leaf], list[Apply]]:
    """Its distinct leaves, and its terms, each after its arguments."""
    if not isinstance(expression, Apply):
        return [expression], []
    leaves: dict[Leaf, None] = {}
    terms: dict[Apply, None] = {}
    _collect(expression, leaves, terms)
    return [*leaves], [*terms]


def _collect(term: Apply, leaves: dict[Leaf, None], terms: dict[Apply, None]) -> None:
    for argument in term.arguments:
        if not isinstance(argument, Apply):
            leaves[argument] = None
        elif argument not in terms:
            _collect(argument, leaves, terms)
    terms[term] = None


def loads(expression: Expression) -> list[Load]:
    return [leaf for leaf in nodes(expression)[0] if isinstance(leaf, Load)]


def substituted(expression: Expression, replacements: Mapping[Expression, Expression]) -> Expression:
    new = dict(replacements)
    for term in nodes(expression)[1]:
        if term not in new:
            new[term] = Apply(term.function, tuple([new.get(x, x) for x in term.arguments]), term.tensor)
    return new.get(expression, expression)


def reindexed(expression: Expression, view: View) -> Expression | None:
    """The expression at the points that `view` lists, if strides can still describe all its loads."""
    replacements: dict[Expression, Expression] = {}
    for leaf in nodes(expression)[0]:
        if isinstance(leaf, Load) and (composed := view.through(leaf.view)):
            replacements[leaf] = Load(leaf.tensor, composed)
        elif not isinstance(leaf, Constant):
            return None
    return substituted(expression, replacements)


def numbered(expression: Expression) -> tuple[list[Leaf], list[Term]]:
    """The form from which code is written. The head's result, if there is one, is the first operand."""
    leaves, terms = nodes(expression)
    leaves.sort(key=lambda leaf: not isinstance(leaf, HeadResult))
    numbers = {node: number for number, node in enumerate([*leaves, *terms])}
    return leaves, [Term(term.function(), tuple(numbers[x] for x in term.arguments)) for term in terms]

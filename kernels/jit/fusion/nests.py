"""Rewrites loop nests, and keeps track of which ones load each tensor."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from oneop.kernels.jit.expressions import tree
from oneop.kernels.jit.expressions.tree import Expression, Load
from oneop.kernels.target import Slot
from oneop.kernels.views import View, common_shape, suffix_products
from oneop.schema.values import Shape

from .groups import Feed, Store

NEEDS_MEMORY = "a reader takes it only from memory"
NO_STRIDES = "no strides describe the order in which it is read"
_MAX_TERMS = 24  # of one expression, which bounds the time that a kernel takes to compile

Nest = Feed | Store


class FusionDeclinedError(Exception):
    """A fusion that cannot or should not happen, with the reason. Nothing has changed when it is raised."""


def decline_if(condition: object, reason: str) -> None:
    if condition:
        raise FusionDeclinedError(reason)


class Rewrite(NamedTuple):
    """A nest's next expression, which has passed all checks."""

    nest: Nest
    expression: Expression
    shape: Shape
    loads: list[Load]

    @classmethod
    def checked(cls, nest: Nest, expression: Expression) -> "Rewrite":
        leaves, terms = tree.nodes(expression)
        decline_if(len(terms) > _MAX_TERMS, "its reader's expression is long enough")
        decline_if(isinstance(nest, Feed) and not nest.accepts(expression), NEEDS_MEMORY)
        loads = [leaf for leaf in leaves if isinstance(leaf, Load)]
        shape = nest.tensor.operand.shape if isinstance(nest, Feed) else nest.place.shape
        return cls(nest, expression, _loop_shape(loads, shape), loads)


class Readers:
    def __init__(self) -> None:
        self.of: dict[Slot, dict[Nest, list[View]]] = defaultdict(dict)

    def add(self, nest: Nest, loads: Sequence[Load]) -> None:
        for x, _ in loads:
            self.of[x][nest] = []
        for x, view in loads:
            self.of[x][nest].append(view)

    def remove(self, nest: Nest) -> None:
        for x, _ in tree.loads(nest.expression):
            self.of[x].pop(nest, None)

    def only_one(self, tensor: Slot) -> tuple[Nest, View]:
        decline_if(len(self.of[tensor]) > 1, "it has several readers")
        ((nest, views),) = self.of[tensor].items()
        decline_if(len(views) > 1, "its reader takes it in several orders")
        return nest, views[0]

    def computing(self, definitions: Mapping[Slot, Expression]) -> list[Rewrite]:
        """What the readers of these tensors become if they compute them. It changes nothing yet."""
        new: dict[Nest, dict[Expression, Expression]] = defaultdict(dict)
        for x, definition in definitions.items():
            for nest, views in self.of[x].items():
                for view in views:
                    new[nest][Load(x, view)] = reindexed(definition, view, x)
        return [Rewrite.checked(nest, tree.substituted(nest.expression, new[nest])) for nest in new]

    def commit(self, rewrite: Rewrite) -> None:
        rewrite.nest.expression, rewrite.nest.shape = rewrite.expression, rewrite.shape
        self.add(rewrite.nest, rewrite.loads)


def storing(expression: Expression, place: View) -> Store:
    return Store(expression, _loop_shape(tree.loads(expression), place.shape), place)


def reindexed(expression: Expression, view: View, tensor: Slot) -> Expression:
    """An expression that has a point for each element of `tensor`, at the points that `view` lists."""
    moved = expression if view == View.whole(tensor.operand.size) else tree.reindexed(expression, view)
    if moved is None:
        raise FusionDeclinedError(NO_STRIDES)
    return moved


def _loop_shape(loads: Sequence[Load], shape: Shape) -> Shape:
    """`shape`, with its axes split until each load has a stride along each of them."""
    views = [view for _, view in loads if len(view.axes) > 1]
    refined = _common_shape(shape, *views) if views else shape
    if refined is None:
        raise FusionDeclinedError(NO_STRIDES)
    return refined


@lru_cache(4096)
def _common_shape(shape: Shape, *views: View) -> Shape | None:
    return common_shape(suffix_products(shape).union(*(suffix_products(view.shape) for view in views)))

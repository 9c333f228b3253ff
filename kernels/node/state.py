"""What an operator carries from one invoke to the next, outside any tensor."""

import math
from collections.abc import Hashable
from typing import Self

import numpy as np

from oneop.schema.enums import TensorType
from oneop.schema.records import dataclass
from oneop.schema.values import DTYPES, Array, Shape

from .node import Context, Node


class InvokeEnded(Exception):  # noqa: N818 - a signal, not a fault
    """The operators after this one must wait for a later invoke. Its argument is the operator's key."""


@dataclass(eq=False)
class History:
    values: Array
    invokes: int = 0


@dataclass(frozen=True)
class State:
    """Part of the plan of an operator that declares `has_state`. It is reset like a variable tensor."""

    key: Hashable
    shape: Shape
    type: TensorType
    initial: int = 0

    @classmethod
    def of(cls, node: Node, shape: Shape, type: TensorType, initial: int = 0) -> Self:
        itemsize = DTYPES[type].itemsize
        node.limits.check_shape(shape, itemsize, "its state")
        node.context.budget.hold((State, node.key), math.prod(shape) * itemsize, "its state")
        return cls(node.key, shape, type, initial)

    def advance(self, context: Context) -> History:
        """Counts this invoke. Call it at every run, as a reset replaces the history."""
        history = context.state(self.key, self._fresh)
        if history.values.shape != self.shape:  # the input was resized
            history.values, history.invokes = self._fresh().values, 0
        history.invokes += 1
        return history

    def _fresh(self) -> History:
        return History(np.full(self.shape, self.initial, DTYPES[self.type]))

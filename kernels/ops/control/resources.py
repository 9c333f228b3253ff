"""State that operators share through handles, and that outlives every allocation."""

import weakref
from collections.abc import Hashable
from dataclasses import field
from typing import Any

import numpy as np

from oneop.kernels.machine.limits import Budget
from oneop.kernels.node import Context
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape, blank


class Variable:
    """A resource variable. Steps bind to its arrays, so it has one for each type and size in use."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.current: Array | None = None  # flat; None until it is assigned
        self.shape: Shape = ()
        self._arrays = weakref.WeakValueDictionary[tuple[np.dtype[Any], int], Array]()

    def storage(self, like: Array, budget: Budget) -> Array:
        array = self._arrays.get((like.dtype, like.size))
        if array is None:
            held = sum(other.nbytes for other in self._arrays.values())
            budget.hold(id(self), held + like.nbytes, f"variable {self.name}")
            array = self._arrays[like.dtype, like.size] = blank((like.size,), like.dtype)
        return array


@dataclass(eq=False)
class Table:
    """A hash table. It is filled once."""

    types: tuple[Any, Any]  # of its keys and values
    entries: dict[Any, Any] | None = None


@dataclass(eq=False)
class Resources:
    variables: dict[int, Variable] = field(default_factory=dict)
    tables: dict[int, Table] = field(default_factory=dict)
    initialized: set[int] = field(default_factory=set)  # the subgraphs that CALL_ONCE has run
    _handles: dict[Hashable, int] = field(default_factory=dict)

    @staticmethod
    def of(context: Context) -> "Resources":
        return context.state(Resources, Resources)

    def handle(self, container: str, name: str) -> int:
        """The number of a named variable, which is the same in every subgraph."""
        handle = self._handles.setdefault((container, name), len(self._handles))
        self.variable(handle).name = repr(name)
        return handle

    def variable(self, handle: int) -> Variable:
        if handle not in self.variables:
            self.variables[handle] = Variable(str(handle))
        return self.variables[handle]

    def clear(self) -> None:
        """Forgets every value. Handles and arrays stay, because steps are bound to them."""
        for variable in self.variables.values():
            variable.current = None
        self.tables.clear()
        self.initialized.clear()

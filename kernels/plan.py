"""What a prepare rule returns: numbers, arrays and enums that tell every target what to compute."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np

from .operand import Operand

Parameters = dict[str, Any]  # numbers, strings and arrays, under the names that kernel authors use


class Plan:
    """The base of a plan that holds constants which a kernel's author would otherwise derive by hand."""

    def parameters(self) -> Parameters:
        """What `export` and `check` give out. Released keys never change, whatever the fields are called."""
        return {}


class Shared:
    """The base of an object that a plan may refer to, but whose memory is not the plan's."""


def table_bytes(plan: Any) -> int:
    """Of the arrays in a plan. One operator's are small, but a file may list thousands of operators."""
    total, found = 0, [plan]
    for item in found:
        if (parts := _parts_of(item.__class__)) is not None:
            found += parts(item)
        elif isinstance(item, np.ndarray):
            total += item.nbytes
    return total


@cache
def _parts_of(kind: type) -> Callable[[Any], Iterable[Any]] | None:
    if issubclass(kind, tuple):
        return iter
    names = () if issubclass(kind, Operand | Shared) else getattr(kind, "__dataclass_fields__", ())
    return (lambda record: [getattr(record, name, None) for name in names]) if names else None

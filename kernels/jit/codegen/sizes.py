"""Lengths that are passed to a kernel at run time, so that one piece of code serves them all."""

from collections.abc import Callable
from typing import Any

from oneop.kernels.machine.scratch import shapes_vary


def _arithmetic(operation: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        result = operation(*operands)
        return result if result is NotImplemented else Size(result)

    return apply


class Size(int):
    """An argument that is left out of a kernel's description. The kernel gets an int64 `Value` for it.

    While binding it is a number like any other, and what is computed from it is a `Size` too.
    """

    __slots__ = ()

    __add__ = __radd__ = _arithmetic(int.__add__)
    __mul__ = __rmul__ = _arithmetic(int.__mul__)
    __sub__, __rsub__ = _arithmetic(int.__sub__), _arithmetic(int.__rsub__)
    __floordiv__, __rfloordiv__ = _arithmetic(int.__floordiv__), _arithmetic(int.__rfloordiv__)
    __mod__, __rmod__ = _arithmetic(int.__mod__), _arithmetic(int.__rmod__)
    __neg__ = _arithmetic(int.__neg__)


def varying(count: int) -> int:
    """A `Size` if the shapes of the operator that is binding may vary. Fixed models get specialised code."""
    return Size(count) if shapes_vary() else count

"""A kernel with its arguments: the description that keys its code, and the LLVM text that it writes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType
from typing import Any

import numpy as np

from .assembly import current, instruction, writing
from .isa import isa, using
from .language import Memory, Pointer, Work
from .sizes import Size
from .values import I64, Value

_PLAIN = frozenset([int, float, bool, str, NoneType])
_dtype_name = cache(repr)  # NumPy works it out in Python


class Source:
    """The code depends on the description alone. Addresses and sizes reach it through a table of words."""

    def __init__(self, kernel: Callable[..., None], *arguments: Any) -> None:
        self.kernel, self.arguments, self.isa = kernel, arguments, isa()
        self.memories: list[Memory] = []
        self.sizes: list[int] = []
        self.description = self._describe((self.isa.name, kernel, *arguments))

    def words(self) -> list[int]:
        """The table that the code reads: the address of each array, and then each size."""
        return [*(memory.array.__array_interface__["data"][0] for memory in self.memories), *self.sizes]

    def ir(self) -> str:
        with writing() as function, using(self.isa):
            numbers = range(len(self.memories) + len(self.sizes))
            words = [
                instruction(f"getelementptr i64, ptr %arguments, i64 {k}", at_entry=True) for k in numbers
            ]
            addresses = (
                instruction(f"load ptr, ptr {x}", at_entry=True) for x in words[: len(self.memories)]
            )
            sizes = (Pointer(word, I64).load() for word in words[len(self.memories) :])
            self.kernel(Work(), *_Parameters(addresses, sizes).of(self.arguments))
            return str(function)

    def _describe(self, items: Iterable[Any]) -> str:
        parts = []
        for item in items:  # most are numbers, which are not worth a call
            if (kind := item.__class__) in _PLAIN:
                parts.append(repr(item))
            elif kind is Size:
                self.sizes.append(item)
                parts.append("?")
            else:
                parts.append(_describer(kind)(self, item))
        return f"({','.join(parts)})"

    def _memory(self, memory: Memory) -> str:
        if memory in self.memories:
            return f"#{self.memories.index(memory)}"
        self.memories.append(memory)
        return f"#{_dtype_name(memory.dtype)}{self._describe(memory.shape + memory.strides)}"

    def _function(self, function: Any) -> str:
        assert "<" not in function.__qualname__, "a closure's code depends on more than its name"
        return f"{function.__module__}.{function.__qualname__}"


@cache
def _describer(kind: type) -> Callable[[Source, Any], str]:
    if issubclass(kind, np.dtype):
        return lambda _, dtype: _dtype_name(dtype)
    if issubclass(kind, int | float | str | NoneType):
        return lambda _, item: repr(item)
    if issubclass(kind, Memory):
        return Source._memory
    if issubclass(kind, tuple | list):
        return Source._describe
    if not is_dataclass(kind):
        return Source._function
    name, names = f"{kind.__module__}.{kind.__qualname__}", _field_names(kind)
    return lambda source, record: name + source._describe([getattr(record, each) for each in names])


class _Parameters:
    """Copies the arguments for the kernel, with run-time values for all that the description leaves out.

    It meets them in the same order as `Source._describe`.
    """

    def __init__(self, addresses: Iterator[str], sizes: Iterator[Value]) -> None:
        self._addresses, self._sizes = addresses, sizes
        self._memories: dict[Memory, Memory] = {}

    def of(self, item: Any) -> Any:
        if isinstance(item, Size):
            return next(self._sizes)
        if isinstance(item, Memory):
            return self._memories.get(item) or self._memory(item)
        if isinstance(item, tuple | list):
            return getattr(item, "_make", type(item))([self.of(part) for part in item])
        if is_dataclass(item) and not isinstance(item, type):
            copy = object.__new__(type(item))
            for name in _field_names(type(item)):
                object.__setattr__(copy, name, self.of(getattr(item, name)))
            return copy
        return item

    def _memory(self, memory: Memory) -> Memory:
        """The copy has no array, so a kernel cannot come to depend on one."""
        copy = self._memories[memory] = object.__new__(type(memory))
        current().addresses[id(copy)] = next(self._addresses)
        copy.dtype, copy.shape, copy.strides = memory.dtype, self.of(memory.shape), self.of(memory.strides)
        return copy


@cache
def _field_names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)]

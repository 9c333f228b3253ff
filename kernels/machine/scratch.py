"""Working memory for kernels, counted against `max_bytes`. Ask for it while binding."""

import math
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from oneop.schema.values import Array, Shape, release_pages

from .limits import Budget
from .pages import ALIGNMENT, Slabs, aligned_bytes

T = TypeVar("T")


class ConstantCache:
    """What one interpreter has computed from its constants, for all its subgraphs and all their shapes."""

    def __init__(self, budget: Budget) -> None:
        self.budget, self.slabs = budget, Slabs()
        self._entries: dict[Hashable, tuple[object, list[weakref.ref[Array]]]] = {}
        self._expired: list[Hashable] = []

    def get(self, key: Hashable, compute: Callable[[], T], sources: Sequence[Array] = ()) -> T:
        """The value is dropped, with what the budget holds under `key`, once one of its `sources` is gone."""
        expired = self._expired
        while expired:
            self._entries.pop(old := expired.pop(), None)
            self.budget.hold(old, 0, "")
        if key not in self._entries:
            owners = [x.base if isinstance(x.base, np.ndarray) else x for x in sources]
            watches = [weakref.ref(owner, lambda _: expired.append(key)) for owner in owners]
            self._entries[key] = compute(), watches
            for source in sources:  # the value takes their place
                release_pages(source)
        return cast(T, self._entries[key][0])


class Workspace:
    """The scratch of one graph. Its kernels run in turn, so they all use the same bytes."""

    def __init__(self, budget: Budget, cache: ConstantCache | None = None) -> None:
        self._budget, self._cache = budget, cache or ConstantCache(budget)
        self._pool: Array = np.empty(0, np.uint8)
        self._owner: Hashable = id(self), None
        self.constants: list[Array] = []  # of the kernel that is binding
        self.rebuilt: list[Array] = []  # those among them that it computes anew at each binding
        self.shapes_vary = False
        self.given_out = 0  # bytes of private memory, ever
        self._used = self._kept = self._most = 0
        self._take: Callable[[int], Array] = aligned_bytes

    def binding(self, owner: Hashable, constants: Iterable[Array] = (), shapes_vary: bool = False) -> Self:
        """A context in which this module's functions serve one kernel, which has these constant inputs."""
        self._owner, self._used, self._kept = (id(self), owner), 0, 0
        self.constants, self.rebuilt, self.shapes_vary = list(constants), [], shapes_vary
        return self

    def __enter__(self) -> None:
        self._token = _CURRENT.set(self)

    def __exit__(self, *_: object) -> None:
        _CURRENT.reset(self._token)
        self.constants, self.rebuilt = [], []

    def share(self, count: int) -> Array:
        start, self._used = self._used, self._used + count + -count % ALIGNMENT
        self.allow(0)
        if self._used > len(self._pool):
            # Earlier kernels keep the old pool; growing by half bounds what all pools take together.
            self._pool = aligned_bytes(max(self._used, len(self._pool) * 3 // 2))
        return self._pool[start : start + count]

    def allow(self, count: int) -> None:
        if self._used + count > self._most:
            self._budget.hold(id(self), self._used + count, "scratch")
            self._most = self._used + count

    def keep(self, count: int) -> Array:
        self._kept += count
        self.given_out += count
        self._budget.hold(self._owner, self._kept, "a kernel's own memory")
        return self._take(count)

    def cached(self, compute: Callable[..., T], arguments: Sequence[Any]) -> T:
        sources = [x for x in arguments if isinstance(x, np.ndarray)]
        if any(np.may_share_memory(x, rebuilt) for x in sources for rebuilt in self.rebuilt):
            return compute(*arguments)
        key = compute, *map(_identity, arguments)
        kernel = self._owner, self._kept, self.given_out, self._take
        self._owner, self._kept, self._take = key, 0, self._cache.slabs.take
        try:
            return self._cache.get(key, lambda: compute(*arguments), sources)
        finally:
            self._owner, self._kept, self.given_out, self._take = kernel


def _identity(argument: Any) -> Any:
    """Constants never change, so an array is known by where it lies."""
    if isinstance(argument, np.ndarray):
        return argument.__array_interface__["data"][0], argument.dtype, argument.shape, argument.strides
    return argument


_CURRENT: ContextVar[Workspace] = ContextVar("workspace")


def scratch(shape: Shape, dtype: DTypeLike) -> Array:
    """Memory that other kernels use too: it holds garbage whenever this kernel starts."""
    return _CURRENT.get().share(math.prod(shape) * np.dtype(dtype).itemsize).view(dtype).reshape(shape)


def is_constant(array: Array) -> bool:
    """Whether an array is a constant input, a view of one, or declared by `as_constant`."""
    return not array.size or any(np.may_share_memory(array, known) for known in _CURRENT.get().constants)


def shapes_vary() -> bool:
    """Whether this operator is likely to be bound again with other shapes. Outside a graph, any may be."""
    workspace = _CURRENT.get(None)
    return workspace is None or workspace.shapes_vary


def as_constant(array: Array) -> Array:
    """Declares that an array which a kernel computed from constants will never change."""
    _CURRENT.get().constants.append(array)
    _CURRENT.get().rebuilt.append(array)
    return array


def cached(compute: Callable[..., T], *arguments: Any) -> T:
    """`compute(*arguments)`, once for all the operators, signatures and shapes that have these constants.

    The arguments are constant arrays, or hashable. What `compute` takes with `private` counts once.
    """
    result = _CURRENT.get().cached(compute, arguments)
    if isinstance(result, np.ndarray):
        _CURRENT.get().constants.append(result)
    return result


def temporaries(count: int) -> None:
    """Counts the bytes that a kernel's steps will allocate by themselves, and drop again."""
    _CURRENT.get().allow(count)


def private(shape: Shape, dtype: DTypeLike, fill: Any = None) -> Array:
    """Memory that only this kernel touches, such as packed weights. It starts as `fill`, or zeros."""
    array = _CURRENT.get().keep(math.prod(shape) * np.dtype(dtype).itemsize).view(dtype).reshape(shape)
    if fill is not None:
        array[...] = fill
    return array

"""Epilogues: lists of stages, each of which transforms a vector of results before it is stored."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

from oneop.kernels.jit.codegen.language import Memory, unravel
from oneop.kernels.jit.codegen.values import SCALAR, Index, Value, maximum, minimum, unify
from oneop.kernels.views import merged
from oneop.schema.records import dataclass


class Site(NamedTuple):
    """The position of one vector in an output that is seen as rows of its last axis, the channels."""

    shape: Sequence[Index]
    row: Index
    channel: Index
    lanes: int
    loaded: dict[Hashable, Value] | None = None  # by earlier rows of the same channels

    @property
    def position(self) -> Index:
        """In a dense output."""
        return self.row * math.prod(self.shape[-1:]) + self.channel

    def for_all_rows(self, key: Hashable, load: Callable[[], Value]) -> Value:
        """Loads something that depends on the channels alone. LLVM would load it again after each store."""
        if self.loaded is None:
            return load()
        if key not in self.loaded:
            self.loaded[key] = load()
        return self.loaded[key]

    def fetch(self, operand: Memory) -> Value:
        """What an operand that broadcasts to the output holds here: a scalar, if all lanes are the same."""
        *strides, step = (0,) * (max(len(self.shape), 1) - len(operand.shape)) + operand.strides
        channel, lanes = (0, SCALAR) if is_zero(step) else (self.channel, self.lanes)
        if all(map(is_zero, strides)):
            return self.for_all_rows(operand, lambda: (operand + channel).load(lanes))
        pointer, sizes = operand + channel, list[Any](self.shape[:-1])
        if not any(isinstance(x, Value) for x in (*sizes[1:], *strides)):
            sizes, strides = map(list, zip(*merged([0, *sizes[1:]], strides), strict=True))
        for index, stride in zip(unravel(unify(self.row)[0], sizes), strides, strict=True):
            pointer += 0 if is_zero(stride) else index * stride
        return pointer.load(lanes)

    def apply(self, value: Value, stages: Sequence["Stage"]) -> Value:
        for stage in stages:
            value = stage(value, self)
        return value

    def finish(self, value: Value, stages: Sequence["Stage"], out: Memory) -> None:
        value = self.apply(value, stages)
        store_map = next((stage for stage in stages if isinstance(stage, StoreMap)), None)
        (out + (store_map.rows.offset(self) if store_map else self.position)).store(value)


class Stage(Protocol):
    """A frozen dataclass, or a module's function, so that its description tells what code it writes."""

    def __call__(self, value: Value, site: Site, /) -> Value: ...


class Rows(NamedTuple):
    """Where the rows of an output lie in a strided array."""

    sizes: Sequence[int]  # of the axes that make up the rows, but for the first
    strides: Sequence[int]
    step: int  # from one channel to the next: 0 or 1

    def offset(self, site: Site) -> Index:
        indices = unravel(unify(site.row)[0], (0, *self.sizes)) if self.strides else ()
        return sum(
            (k * stride for k, stride in zip(indices, self.strides, strict=True)), site.channel * self.step
        )


@dataclass(frozen=True)
class StoreMap:
    """It leaves the values alone, and tells `Site.finish` where to store them."""

    rows: Rows

    def __call__(self, value: Value, site: Site) -> Value:
        return value


def is_zero(stride: Index) -> bool:
    """Whether it is known to be 0 while the code is written."""
    return isinstance(stride, int) and stride == 0


@dataclass(frozen=True)
class Clamp:
    low: float
    high: float

    def __call__(self, value: Value, site: Site) -> Value:
        value = value if self.low == -math.inf else maximum(value, self.low)
        return value if self.high == math.inf else minimum(value, self.high)


@dataclass(frozen=True)
class Combine:
    function: Callable[[Value, Value], Value]
    other: Memory

    def __call__(self, value: Value, site: Site) -> Value:
        return self.function(value, site.fetch(self.other))

"""Finds which dimensions of an operator's outputs depend on free dimensions, by preparing it at many sizes.

Each operator is tried alone, so the length of a chain does not matter. The sizes come from the operator's
own numbers: its fixed dimensions, options and constants. First we look for sizes that the prepare rule
accepts. Then we move the free dimensions from there, and see which dimensions of the outputs follow.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, islice, product
from typing import Any

import numpy as np

from oneop.kernels import registry
from oneop.kernels.node import Deferred, Node
from oneop.kernels.operand import KernelError, OperandTypeError
from oneop.schema.spec import FREE
from oneop.schema.validate import MAX_DIMENSION
from oneop.schema.values import Shape

from .extent import Extent

Sizes = tuple[int, ...]  # one for each free dimension of the operands

_USUAL_SIZES = (1, 2, 3, 4, 12, 60, 840, 5040)  # for a rule whose numbers are in its own code
LARGEST_LIST = 64  # a longer constant holds data, not sizes
_LARGE = 1 << 13  # a size above this is tried only while smaller ones have shown nothing
_CUSTOM_VALUES = 1 << 22  # a custom operator's rule may run its function, so its trials stay small


@np.errstate(all="ignore")
def prepared(node: Node, shapes: Sequence[Shape]) -> Node:
    """A copy of the node, prepared with these shapes for its operands that are not constant."""
    operands = [
        replace(x, shape=shape) if x and shape != x.shape and not x.is_constant else x
        for x, shape in zip(node.operands, shapes, strict=True)
    ]
    trial = node.unprepared(operands)
    registry.plan_for(trial)
    return trial


class Trials:
    """One operator, with an extent for each operand."""

    def __init__(self, node: Node, extents: Sequence[Extent]) -> None:
        self._node, self._extents = node, extents
        self._free = [(k, axis) for k, extent in enumerate(extents) for axis in extent.free_axes]
        self._least = tuple(extents[k].least[axis] for k, axis in self._free)
        self._stored = tuple(extents[k].shape[axis] for k, axis in self._free)
        self._hints = _hints(node, extents)
        self._accepted: dict[Sizes, Node] = {}
        self._refused: dict[Sizes, Exception] = {}

    def outputs(self, attempts: int) -> tuple[Node, list[Extent | None]]:
        """The prepared node and its outputs' extents. If no size will do, raises the rule's refusal."""
        base = self.search(attempts)
        self._try(self._stored)
        self._try(self._least)
        self._vary(base)
        node = self._accepted[base]
        return node, [self._extent(position) for position in range(len(node.outputs))]

    def search(self, attempts: int) -> Sizes:
        """Sizes that the rule accepts."""
        for candidate in islice(self._candidates(), attempts):
            sizes = tuple(map(max, candidate, self._least))
            if self._try(sizes):
                return sizes
        raise next(iter(self._refused.values()))

    def node_at(self, sizes: Sizes) -> Node:
        return self._accepted[sizes]

    def _try(self, sizes: Sizes) -> Node | None:
        if sizes not in self._accepted and sizes not in self._refused:
            shapes = [list(extent.shape) for extent in self._extents]
            for (k, axis), size in zip(self._free, sizes, strict=True):
                shapes[k][axis] = size
            if max(sizes, default=0) > MAX_DIMENSION or self._is_too_costly(shapes, sizes):
                return None
            try:
                self._accepted[sizes] = prepared(self._node, list(map(tuple, shapes)))
            except (Deferred, OperandTypeError):  # no other size would help
                raise
            except Exception as error:  # a user's function refuses a size with any error that it likes
                self._refused[sizes] = error
        return self._accepted.get(sizes)

    def _is_too_costly(self, shapes: Sequence[Sequence[int]], sizes: Sizes) -> bool:
        is_small = all(size <= least + 12 for size, least in zip(sizes, self._least, strict=True))
        is_custom = isinstance(self._node.op, str)
        return is_custom and not is_small and max(map(math.prod, shapes)) > _CUSTOM_VALUES

    def _candidates(self) -> Iterator[Sizes]:
        """The likeliest first: one size for all the dimensions, then exceptions for one, two and more."""
        count = len(self._free)
        yield (1,) * count
        if not count:
            return
        matched = [self._counterpart(k, axis) for k, axis in self._free]
        likely = {1, 2, *self._hints, *_numbers_in(next(iter(self._refused.values())))}
        for size in sorted({*_USUAL_SIZES, *likely}):
            yield (size,) * count
            yield tuple(other or size for other in matched)
        # A multiple of the small numbers, and longer than any window.
        roomy = math.lcm(*sorted(likely)[:4])
        roomy *= min(max(likely), _LARGE) // roomy + 1
        starts = [(1,) * count, (roomy,) * count, tuple(other or roomy for other in matched)]
        for exceptions in range(1, count + 1):
            yield from _with_exceptions(
                starts, exceptions, likely | _derived(likely) if exceptions < 2 else likely
            )
            yield from self._beyond_refusals(exceptions, likely)
        yield from _with_exceptions(starts, 2, _derived(likely))

    def _beyond_refusals(self, exceptions: int, likely: set[int]) -> Iterator[Sizes]:
        """Sizes that are refused for a new reason have passed an earlier check, so we go on from there."""
        seen: set[str] = set()
        while fresh := [(at, error) for at, error in self._refused.items() if _reason(error) not in seen]:
            sizes, error = fresh[0]
            seen.add(_reason(error))
            yield from _with_named_shapes(sizes, error)
            yield from _with_exceptions([sizes], exceptions, likely | _numbers_in(error))

    def _counterpart(self, k: int, axis: int) -> int | None:
        """The fixed size that another operand of the same rank has on this axis."""
        rank = len(self._extents[k].shape)
        sizes = (extent.signature[axis] for extent in self._extents if len(extent.shape) == rank)
        return max((size for size in sizes if size != FREE), default=None)

    def _vary(self, base: Sizes) -> None:
        """Moves each dimension alone, and then together with those that may have to equal it."""
        everything = range(len(base))
        stuck = [i for i in everything if not self._move(base, (i,))]
        from_front = [axis for _, axis in self._free]
        from_back = [axis - len(self._extents[k].shape) for k, axis in self._free]
        groups = {tuple(everything), tuple(i for i in everything if i not in stuck), *combinations(stuck, 2)}
        for axes in (from_front, from_back):
            groups |= {tuple(i for i in everything if axes[i] == axis) for axis in axes}
        for group in groups:
            if len(group) > 1:
                self._move(base, group)

    def _move(self, base: Sizes, group: Sequence[int]) -> bool:
        """Gives these dimensions other sizes, and tells whether the rule accepts one that is larger."""
        start, least = max(base[i] for i in group), max(self._least[i] for i in group)
        steps = {1, start, 2 * max(self._hints, default=0), *self._hints}
        sizes = {*_USUAL_SIZES, *self._hints, *(start + step for step in steps)}
        grows = has_effect = False
        for size in sorted(size for size in sizes if size >= least):
            if has_effect and size > start + _LARGE:
                break
            if trial := self._try(tuple(size if i in group else old for i, old in enumerate(base))):
                grows |= size > start
                has_effect |= _shapes(trial) != _shapes(self._accepted[base])
        return grows

    def _extent(self, position: int) -> Extent | None:
        trials = self._accepted.values()
        if any(position in trial.dynamic or position >= len(trial.outputs) for trial in trials):
            return None
        shapes = [trial.outputs[position].shape for trial in trials]
        if len(set(map(len, shapes))) > 1:
            return None
        columns = list(zip(*shapes, strict=True))
        signature = tuple(sizes[0] if len(set(sizes)) == 1 else FREE for sizes in columns)
        # Where the rule refuses the starting sizes, a free dimension is stored as 1, as converters store it.
        ones = tuple(1 if size == FREE else size for size in signature)
        stored = self._accepted.get(self._stored)
        least = tuple(map(min, columns))
        return Extent(
            shape=stored.outputs[position].shape if stored else ones,
            signature=signature,
            least=least if self._least in self._accepted else tuple(map(min, least, ones)),
        )


def _numbers_in(refusal: Exception) -> set[int]:
    """A refusal often names the size that the rule wants, such as a dilated window's."""
    return {int(number) for number in re.findall(r"\b[1-9]\d{0,8}\b", str(refusal))[:LARGEST_LIST]}


def _with_named_shapes(sizes: Sizes, refusal: Exception) -> Iterator[Sizes]:
    """The sizes, with each run of them replaced by each shape that the refusal names."""
    for listed in re.findall(r"\[(\d+(?:, \d+)+)\]", str(refusal)):
        shape = tuple(map(int, listed.split(", ")))
        for start in range(len(sizes) - len(shape) + 1):
            yield (*sizes[:start], *shape, *sizes[start + len(shape) :])


def _reason(refusal: Exception) -> str:
    return re.sub(r"\b\d+", "", str(refusal))


def _shapes(node: Node) -> list[Shape]:
    return [out.shape for out in node.outputs]


def _with_exceptions(backgrounds: Sequence[Sizes], count: int, choices: set[int]) -> Iterator[Sizes]:
    """Each background, with `count` of its sizes replaced in every way."""
    distinct = list(dict.fromkeys(backgrounds))
    for sizes in product(sorted(choices), repeat=count):
        for background, places in product(distinct, combinations(range(len(distinct[0])), count)):
            replaced = dict(zip(places, sizes, strict=True))
            yield tuple(replaced.get(i, size) for i, size in enumerate(background))


def _derived(numbers: set[int]) -> set[int]:
    """Sizes that make up one number with another: a factor of it, or what pads it to a multiple."""
    pairs = list(product(numbers, repeat=2))
    return {a // b for a, b in pairs if a % b == 0} | {-a % b for a, b in pairs if a % b}


def _hints(node: Node, extents: Sequence[Extent]) -> set[int]:
    """The numbers that a size may have to equal, exceed or be a multiple of."""
    lists = [[size for size in extent.signature if size != FREE] for extent in extents]
    for x in node.operands:
        if x is None or x.constant is None or x.quantization:
            continue
        if x.dtype.kind in "iu" and 0 < x.size <= LARGEST_LIST:
            lists += x.constant.reshape(-1, x.shape[-1] if x.shape else 1).tolist()
    for value in _options(node):
        if type(value) is int:
            lists += [[value], [value * value]]  # a block may be square
        elif isinstance(value, list):
            lists.append([item for item in value if type(item) is int])
    hints: set[int] = set()
    for numbers in lists:
        positive = [number for number in numbers if number > 0]
        hints |= {*map(abs, numbers), sum(positive), math.prod(positive)}
    return {hint for hint in hints if 0 < hint <= MAX_DIMENSION}


def _options(node: Node) -> Iterable[Any]:
    if isinstance(node.op, str):
        with suppress(KernelError):  # its options need not be a flexbuffer
            return node.attributes.values()
        return ()
    return vars(node.options).values() if node.options else ()

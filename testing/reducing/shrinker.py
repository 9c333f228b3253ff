"""The one shrinker. It knows nothing of what a case is, and never reads a clock."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

C = TypeVar("C")
_EDITS_PER_CALL = 10  # the budget for edits that cost no call, as they give no valid or no new case


@dataclass(frozen=True)
class Pass(Generic[C]):
    """One way of making a case smaller.

    `edits` lists the boldest first. An edit that did not help is left out for the rest of the sweep, even
    once the case has changed, so it should mean the same for a smaller case: "64 fewer channels", or
    "without these operators" by their first numbers. `apply` gives None if the result is not valid.
    """

    name: str
    edits: Callable[[C], Iterable[Hashable]]
    apply: Callable[[C, Any], C | None]


@dataclass
class Shrinker(Generic[C]):
    """Keeps an edit if its result comes earlier in `order`, and `fails`. Each `key` is tried once."""

    best: C  # it is known to fail
    passes: Sequence[Pass[C]]
    order: Callable[[C], Any]
    key: Callable[[C], Hashable]
    fails: Callable[[C], bool]
    budget: int  # calls of `fails`
    calls: int = 0
    stopped_early: bool = False  # the budget ran out, so a smaller case may fail too
    _edits: int = 0
    _tried: set[Hashable] = field(default_factory=set)

    def run(self) -> C:
        """Repeats each pass while it helps, and goes round until none does."""
        idle = position = 0
        while idle < len(self.passes) and not self.stopped_early:
            if self._sweep(self.passes[position]):
                idle = 0
            else:
                idle, position = idle + 1, (position + 1) % len(self.passes)
        return self.best

    def _sweep(self, shrink_pass: Pass[C]) -> bool:
        first, useless = self.best, set[Hashable]()
        while not self.stopped_early:
            for edit in shrink_pass.edits(self.best):
                if edit not in useless:
                    if self._keeps(shrink_pass.apply(self.best, edit)) or self.stopped_early:
                        break
                    useless.add(edit)
            else:
                break
        return self.best is not first

    def _keeps(self, candidate: C | None) -> bool:
        self._edits += 1
        self.stopped_early = self._edits > _EDITS_PER_CALL * self.budget
        if candidate is None or not self.order(candidate) < self.order(self.best):
            return False
        if (key := self.key(candidate)) in self._tried:
            return False
        if self.calls >= self.budget:
            self.stopped_early = True
            return False
        self._tried.add(key)
        self.calls += 1
        if not self.fails(candidate):
            return False
        self.best = candidate
        return True


def decrements(size: int) -> Iterator[int]:
    """The powers of two below `size`, the largest first. Trying each in turn is a binary search."""
    return (1 << shift for shift in reversed(range(max(size - 1, 0).bit_length())))


def chunks(items: Sequence[C], most_parts: int | None = None) -> Iterator[tuple[C, ...]]:
    """All the items, then their halves, their quarters and so on, down to single ones."""
    parts = 1
    while parts < 2 * len(items) and parts <= (most_parts or parts):
        count = min(parts, len(items))
        for part in range(count):
            yield tuple(items[part * len(items) // count : (part + 1) * len(items) // count])
        parts *= 2

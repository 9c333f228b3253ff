"""Sorts the faults of a search into groups, so that only one of each has to be shrunk in full."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Generic

from oneop.testing.reducing.faults import Examiner, Fault, shrunk
from oneop.testing.reducing.trials import Draft, Family

_SORTING_CALLS = 40  # of shrinking, which is enough to tell which operators or options a fault needs
_MOST_SORTED = 24  # distinct faults, in a search that keeps going


@dataclass(frozen=True)
class Sorted(Generic[Draft]):
    """A fault, and its place among the others of a search."""

    fault: Fault[Draft]
    key: Hashable  # faults with one key are taken for the same, and only the first is shrunk
    is_minor: bool = False  # the search goes on past it, and reports any other first


@dataclass
class Triage(Generic[Draft]):
    """By symptom. Large errors look alike whatever their cause, so they also go by what they need."""

    family: Family[Draft]
    keep_going: bool
    shrink_calls: int
    _known: list[tuple[Fault[Draft], frozenset[Hashable]]] = field(default_factory=list, init=False)

    def __call__(self, fault: Fault[Draft], examiner: Examiner, number: int) -> Sorted[Draft]:
        """`number` counts the cases that have been compared."""
        is_large = fault.kind == "values" and not fault.is_off_by_one
        return Sorted(fault, (fault.symptom, self.needs(fault, examiner) if is_large else ()))

    def needs(self, fault: Fault[Draft], examiner: Examiner) -> frozenset[Hashable]:
        """Those of a known fault, if this case has them all, or else those that it shrinks to."""
        if not self.keep_going:
            return frozenset()
        has = self.family.needs(fault.trial.draft)
        for known, needs in self._known:
            if known.is_like(fault) and needs <= has:
                return needs
        if len(self._known) == _MOST_SORTED:
            return frozenset()
        smallest = shrunk(fault, self.family, examiner, min(_SORTING_CALLS, self.shrink_calls)).smallest
        self._known.append((smallest, frozenset(self.family.needs(smallest.trial.draft))))
        return self._known[-1][1]

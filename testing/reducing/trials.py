"""What the search and the shrinker need from a kind of case, such as one operator or a graph."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

from oneop.testing.cases.case import Case
from oneop.testing.tracing.cutting import cut, why_inseparable
from oneop.testing.tracing.runs import Run, Trace

from .shrinker import Pass

Draft = TypeVar("Draft")  # what a model and its inputs are built from, and what passes edit


@dataclass(frozen=True, eq=False)
class Trial(Generic[Draft]):
    """A draft that has run on the reference kernels."""

    draft: Draft
    trace: Trace  # of the last run
    runs: tuple[Run, ...]
    record: Callable[[], Case]  # writes the file, which a function that is right never needs
    keeps_file: bool = False  # the backend gets it as it is

    @cached_property
    def recorded(self) -> Case:
        return self.record()

    @cached_property
    def case(self) -> Case:
        """With the outputs' real shapes in the file, which a device needs."""
        trace, case = self.trace, self.recorded
        ops = range(len(trace.graph.tasks))
        # Operators with state have fixed shapes.
        if self.keeps_file or len(case.runs) > 1 or why_inseparable(trace, ops):
            return case
        piece = cut(trace, ops, outputs=trace.graph.table.outputs)
        return replace(case, content=piece.content, runs=(piece.run_in(trace),))


class Family(ABC, Generic[Draft]):
    """One kind of draft."""

    @abstractmethod
    def record(self, draft: Draft) -> Trial[Draft]:
        """Raises `DeclinedError` if the draft is not valid, or not to be compared."""

    @abstractmethod
    def passes(self, first: Draft) -> Sequence[Pass[Draft]]:
        """Those that shrink `first`, and keep what the user pinned."""

    @abstractmethod
    def order(self, draft: Draft) -> Any:
        """A sort key, by which simpler drafts come first."""

    @abstractmethod
    def title(self, draft: Draft) -> str:
        """The model, for a report."""

    def may_shrink(self, trial: Trial[Draft], edited: Trial[Draft]) -> bool:
        """Whether an edit that gives a valid model is also a fair test."""
        return True

    def listing(self, draft: Draft) -> list[str]:
        """Further lines, if the title does not say all."""
        return []

    def features(self, draft: Draft, fallback: Collection[int] = ()) -> Mapping[str, Any]:
        """What comparing it covers, if the `fallback` operators do not count."""
        return {}

    def needs(self, smallest: Draft) -> set[Hashable]:
        """What shrinking could not drop. A failure that needs all that another needs is taken for it."""
        return set()

"""Generated graphs as a family of cases, and which of their faults are the same."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

from oneop.testing.backends.backend import DeclinedError
from oneop.testing.generate.graphs import GeneratedGraph
from oneop.testing.reducing.faults import Examiner, Fault
from oneop.testing.reducing.graphs import Graphs
from oneop.testing.reducing.recipes import Where
from oneop.testing.reducing.trials import Trial
from oneop.testing.tracing.cutting import cut, why_inseparable
from oneop.testing.tracing.fed_model import FedModel
from oneop.testing.tracing.parameters import parameters_of

from .triage import Sorted, Triage

# The search goes on past minor faults while they cost no more than this, and a share of the graphs so far.
_MINOR_BUDGET, _MINOR_SHARE = 30, 0.25
_RESTART_COST = 10  # of a crash or a hang, each of which takes a new process
_REPEATS = 5  # of the first graph that fails between operators


@dataclass(frozen=True)
class GeneratedGraphs(Graphs):
    where: Where | None = None

    def record(self, draft: FedModel) -> Trial[FedModel]:
        trial = super().record(draft)
        tasks = trial.trace.graph.tasks
        if self.where and not all(self.where(SimpleNamespace(**parameters_of(x))) for x in tasks):
            raise DeclinedError("`where` turned it down")
        return replace(trial, keeps_file=not isinstance(draft, GeneratedGraph))

    def features(self, draft: FedModel, fallback: Collection[int] = ()) -> Mapping[str, Any]:
        graph = draft if isinstance(draft, GeneratedGraph) else GeneratedGraph(draft.content, draft.inputs)
        return graph.features(fallback)


@dataclass
class GraphTriage(Triage[FedModel]):
    """An operator that is wrong alone would otherwise end most searches before they reach a rewrite."""

    alone: Counter[str] = field(default_factory=Counter)  # the graphs that each operator spoilt by itself
    stray_crashes: int = 0
    recurrences: int | None = None  # of `_REPEATS`
    _spent: int = 0

    def __call__(self, fault: Fault[FedModel], examiner: Examiner, number: int) -> Sorted[FedModel]:
        if fault.kind == "crash" and not _fault_in(fault.trial, examiner):
            key = None  # an earlier graph wrote out of bounds, and there is nothing to shrink
        elif found := self._single(fault, examiner):
            key, fault = found
            self.alone[key] += 1
        else:
            if self.recurrences is None and fault.kind not in ("crash", "hang"):
                self.recurrences = sum(bool(_fault_in(fault.trial, examiner)) for _ in range(_REPEATS))
            return Sorted(fault, (fault.kind, self.needs(fault, examiner)))
        self._spent += _RESTART_COST if fault.kind in ("crash", "hang") else 1
        is_minor = self.keep_going or self._spent <= _MINOR_BUDGET + _MINOR_SHARE * number
        self.stray_crashes += key is None
        return Sorted(fault, (fault.kind, key), is_minor)

    def remarks(self) -> tuple[str, ...]:
        remarks = []
        if self.alone:
            counts = ", ".join(f"{op} ({count})" for op, count in self.alone.most_common())
            remarks.append(f"Operators that fail even alone, and in how many graphs: {counts}.")
        if self.stray_crashes:
            remarks.append(f"Crashes that did not recur in a new process: {self.stray_crashes}.")
        if self.recurrences not in (None, _REPEATS):
            remarks.append(
                f"A fault comes and goes: its graph failed in {self.recurrences} of {_REPEATS} more tries, "
                "so one replay that passes proves no fix."
            )
        return tuple(remarks)

    def _single(self, fault: Fault[FedModel], examiner: Examiner) -> tuple[str, Fault[FedModel]] | None:
        """The first operator that fails as a model of its own, on the values that it saw."""
        trace = fault.trial.trace
        for task in (x for x in trace.graph.tasks if not why_inseparable(trace, [x.index])):
            piece = cut(trace, [task.index])
            with suppress(DeclinedError):
                trial = self.family.record(GeneratedGraph(piece.content, trace.given(piece.inputs)))
                single = examiner.fault_in(trial)
                if single and single.kind == fault.kind:
                    return str(task.op), single
        return None


def _fault_in(trial: Trial[FedModel], examiner: Examiner) -> Fault[FedModel] | None:
    try:
        return examiner.fault_in(trial)
    except DeclinedError:
        return None

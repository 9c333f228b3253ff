"""Runs a case on a backend, says what went wrong, and shrinks the case while that stays the same."""

import math
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import Any, Generic

import numpy as np

from oneop.schema.values import Array
from oneop.testing.backends.backend import (
    Backend,
    BackendError,
    DeclinedError,
    Kind,
    LoadError,
    Session,
    without_numbers,
)
from oneop.testing.backends.user_code.functions import FunctionBackend
from oneop.testing.cases.case import Case
from oneop.testing.generate.claims import Claims
from oneop.testing.judging.contracts import Contract
from oneop.testing.judging.judgement import Judgement, are_identical
from oneop.testing.values.comparing import is_float, widened

from .shrinker import Pass, Shrinker
from .trials import Draft, Family, Trial

SHRINK_CALLS = 400
_KILLS_WORKER = "crash", "overread"
_MOST_KEPT_OPERATORS = 40  # in a case that is kept to fall back on, as each holds all its tensors
_MOST_HALVINGS = 4
CONFIRMING_CALLS = 2 * (3 + _MOST_HALVINGS)  # at most, as the judge may double each
_CLOSE_SHARE = 1e-3  # of a float output's largest value
_MAX_HANG_CALLS = 60  # as each may take a whole timeout
# After one hang, a call counts as another once it takes this many times the slowest answer, or seconds.
_HANG_TIMEOUT_FACTOR, _MIN_HANG_TIMEOUT = 10, 1.0


@dataclass(frozen=True)
class Fault(Generic[Draft]):
    """What went wrong on one case."""

    trial: Trial[Draft]
    kind: Kind
    cause: str  # tells apart the faults of one kind
    lines: list[str]
    region: str = ""  # of the wrong values
    is_off_by_one: bool = False
    answers: Sequence[Sequence[Array]] = ()  # the backend's in each run, if it is their values that are wrong
    gap: float = math.inf  # the largest difference in them
    is_close: bool = False  # off by one, or floats that are off by no more than a rough approximation is
    run: int = 0  # the one with the wrong values

    @property
    def outputs(self) -> Sequence[Array]:
        """The backend's, in the run with the wrong values."""
        return self.answers[self.run] if self.answers else ()

    @property
    def symptom(self) -> Hashable:
        """Faults with the same symptom are taken for one, and only the first of them is shrunk."""
        return self.kind, self.cause, self.is_off_by_one, without_numbers(self.region)

    @cached_property
    def is_slight(self) -> bool:
        """Whether rounding could explain it. In a graph, errors of one step in each operator add up."""
        case, slots = self.trial.recorded, self.trial.trace.graph.slots
        if (
            self.is_close
            or not self.outputs
            or _size(self) < 2
            or not any(x.operand.quantization for x in slots)
        ):
            return self.is_close
        judge = replace(case, contract=Contract.of({"steps": 1})).judge()
        for run in case.runs[: self.run]:
            judge(run, run.outputs)
        return judge(case.runs[self.run], self.outputs).is_right

    def is_like(self, other: "Fault[Draft]") -> bool:
        """A large error is not like a slight one, which may well be another fault."""
        is_same_kind = (self.kind, self.cause) == (other.kind, other.cause)
        return is_same_kind and (other.is_slight or not self.is_slight)


@dataclass
class Examiner:
    """Asks a backend for its answers, and the judge whether they are right."""

    backend: Backend
    load_errors_fail: bool = False  # otherwise a runtime that cannot load a model declines it
    compiles_only: bool = False
    fallback: frozenset[int] = frozenset()  # the operators of the last case that the backend did not take
    calls: int = 0  # models given to the backend, with those on which the judge measured drift
    _slowest: float = 0  # seconds, of the answers so far

    @cached_property
    def _claims(self) -> Claims:
        return Claims(self.backend.contract or Contract())

    def __post_init__(self) -> None:
        self._full_timeout = self.backend.timeout

    def start_afresh(self) -> None:
        """With a new process, if the backend has one, and with the timeout that a hang has shortened."""
        self.backend.close()
        self.backend.timeout = self._full_timeout

    def fault_in(self, trial: Trial[Draft], known: Fault[Draft] | None = None) -> Fault[Draft] | None:
        """Raises `DeclinedError` if the backend does not take the case, or its contract leaves it out.

        If the same trial has the same wrong values again, the result is `known`, with no call by the judge.
        """
        self._claims.require_claimed(trial.trace)
        start, self.fallback = time.monotonic(), frozenset()
        try:
            answers = self._compile(trial.case) if self.compiles_only else self._answers(trial)
        except BackendError as error:
            if isinstance(error, DeclinedError) and not (
                self.load_errors_fail and isinstance(error, LoadError)
            ):
                raise
            if error.kind == "hang":
                shorter = _HANG_TIMEOUT_FACTOR * self._slowest or self.backend.timeout / 2
                self.backend.timeout = min(self.backend.timeout, max(shorter, _MIN_HANG_TIMEOUT))
            return Fault(trial, error.kind, error.cause, [*str(error).splitlines(), *error.details])
        self._slowest = max(self._slowest, time.monotonic() - start)
        earlier = known.outputs if known and known.trial is trial else ()
        if known and earlier and are_identical(answers[known.run], earlier):
            return known
        contract, pairs = self.backend.contract, zip(answers, trial.runs, strict=False)
        if not (contract and contract.tables) and all(are_identical(x, run.outputs) for x, run in pairs):
            return None
        case = trial.recorded.under(contract)
        case.require_repeatable(trial.trace.model)
        judge = case.judge(self._open)
        for number, (run, outputs) in enumerate(zip(case.runs, answers, strict=False)):
            if not (found := judge(run, outputs)).is_right:
                cause = "shape or type" if found.mismatch else ""
                gap = max((x.largest for x in found.wrong_outputs.values()), default=math.inf)
                lines = found.lines(number)
                fault = Fault(trial, "values", cause, lines, found.region, found.is_off_by_one, answers, gap)
                return replace(fault, is_close=_is_close(found), run=number)
        return None

    def recurrence(self, known: Fault[Draft], trial: Trial[Draft]) -> Fault[Draft] | None:
        """The trial's fault, if it is like the known one. Shrinking must not slip to another."""
        try:
            fault = self.fault_in(trial, known)
        except DeclinedError:
            return None
        return fault if fault and fault.is_like(known) else None

    def _answers(self, trial: Trial[Draft]) -> list[Sequence[Array]]:
        runs = trial.runs
        if isinstance(self.backend, FunctionBackend) and len(runs) == 1:
            self.calls += 1
            try:
                return [self.backend.repeat(trial.trace, runs[0].outputs)]  # it needs no file, so is faster
            except BackendError:
                with self.backend.declining(trial.recorded.content):
                    raise
        session = self._open(trial.case.content)
        answers = list(starmap(session, trial.case.runs))
        self.fallback = session.fallback
        return answers

    def _compile(self, case: Case) -> list[Sequence[Array]]:
        """There are no answers to judge."""
        self.calls += 1
        with self.backend.declining(case.content):
            self.fallback = self.backend.compile_only(case.content, case.runs[0].inputs)
        return []

    def _open(self, content: bytes) -> Session:
        self.calls += 1
        return self.backend.open(content)


def _is_close(judgement: Judgement) -> bool:
    wrong = judgement.wrong_outputs.values()
    if not wrong or not all(is_float(x.expected) for x in wrong):
        return judgement.is_off_by_one
    return all(
        x.largest <= _CLOSE_SHARE * np.nan_to_num(abs(widened(x.expected)), posinf=0).max() for x in wrong
    )


@dataclass(frozen=True)
class Shrunk(Generic[Draft]):
    first: Fault[Draft]
    smallest: Fault[Draft]
    calls: int = 0
    stopped_early: bool = False
    recurs: bool = True  # False for a crash that a new process does not show
    is_steady: bool = True  # False if a smaller case failed once, but not in the same way in a new process


def shrunk(
    first: Fault[Draft],
    family: Family[Draft],
    examiner: Examiner,
    budget: int = SHRINK_CALLS,
    on_call: Callable[[Fault[Draft]], object] = lambda smallest: None,
) -> Shrunk[Draft]:
    """Starts no case after `budget` calls of the backend, apart from `CONFIRMING_CALLS`."""
    kept = [first]

    def fails(trial: Trial[Draft]) -> bool:
        before = examiner.calls
        if fault := examiner.recurrence(first, trial):
            if len(kept) > 1 and _size(kept[-1]) > _MOST_KEPT_OPERATORS:
                kept.pop()
            kept.append(fault)
        shrinker.calls += examiner.calls - before - 1  # the judge's call counts too
        on_call(kept[-1])
        return fault is not None

    # A stray write may kill the process many cases later. A crash has ended that process.
    if first.kind in _KILLS_WORKER and not examiner.recurrence(first, first.trial):
        return Shrunk(first, first, recurs=False)
    shrinker = Shrinker(
        first.trial,
        [_on_trials(each, family) for each in family.passes(first.trial.draft)],
        order=lambda trial: family.order(trial.draft),
        key=lambda trial: trial.recorded.digest(),
        fails=fails,
        budget=min(budget, _MAX_HANG_CALLS) if first.kind == "hang" else budget,
    )
    shrinker.run()
    smallest = _confirmed(kept, examiner) if first.kind in _KILLS_WORKER or _size(first) > 1 else kept[-1]
    return Shrunk(first, smallest, shrinker.calls, shrinker.stopped_early, is_steady=smallest is kept[-1])


def _confirmed(kept: Sequence[Fault[Draft]], examiner: Examiner) -> Fault[Draft]:
    """The last of them that a new process shows too.

    A backend that reads stray memory may fail by luck on a case that has lost what made it fail every time.
    So shapes and values stay shrunk only if the wrong values repeat, and operators only if the fault does.
    """
    start = [_size(fault) for fault in kept].index(_size(kept[-1]))

    def is_lost(position: int) -> bool:
        examiner.start_afresh()
        again = examiner.recurrence(fault := kept[position], fault.trial)
        return again is None or (position > start and not are_identical(again.outputs, fault.outputs))

    last = len(kept) - 1
    if not (last and is_lost(last)):
        return kept[last]
    low, high = (0, start) if start == last or (start and is_lost(start)) else (start, last)
    for _ in range(_MOST_HALVINGS):
        if (middle := (low + high) // 2) > low:
            low, high = (low, middle) if is_lost(middle) else (middle, high)
    return kept[low]


def _size(fault: Fault[Draft]) -> int:
    return len(fault.trial.trace.graph.tasks)


def _on_trials(shrink_pass: Pass[Draft], family: Family[Draft]) -> Pass[Trial[Draft]]:
    """The reference kernels weed out the edits that make no valid model, at no cost in calls."""

    def apply(trial: Trial[Draft], edit: Any) -> Trial[Draft] | None:
        draft = shrink_pass.apply(trial.draft, edit)
        try:
            edited = None if draft is None else family.record(draft)
        except DeclinedError:
            return None
        return edited if edited and family.may_shrink(trial, edited) else None

    return Pass(shrink_pass.name, lambda trial: shrink_pass.edits(trial.draft), apply)

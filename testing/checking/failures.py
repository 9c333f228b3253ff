"""Turns the faults that a search met into distinct failures, each with its smallest case."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from oneop.testing.backends.backend import Backend, Kind, LostError
from oneop.testing.backends.origins import origin_of, versions_for
from oneop.testing.cases.case import Case
from oneop.testing.cases.evidence import Evidence
from oneop.testing.models.forms import Form
from oneop.testing.reducing.faults import Examiner, Fault, Shrunk, shrunk
from oneop.testing.reducing.showing import shown
from oneop.testing.reducing.trials import Draft, Family

from .explanations import known_causes, passing_roundings
from .keys import key_for

Stop = LostError | KeyboardInterrupt  # what ends a search early
# The gravest come first.
_HEADLINES: dict[Kind, str] = {
    "overrun": "writes out of bounds on",
    "overread": "reads out of bounds on",
    "clobber": "changes an input on",
    "crash": "crashes on",
    "hang": "hangs on",
    "values": "disagrees on",
    "in_place": "is wrong in place on",
    "error": "fails on",
    "exception": "raises an exception on",
}
gravity = list(_HEADLINES).index
_LONGEST_TIMEOUT = 1e6  # seconds that a saved case records, as JSON has no infinity


@dataclass(frozen=True, repr=False)
class Failure:
    kind: Kind
    summary: str  # one line
    case: Case  # the smallest that shows it, with the reference kernel's outputs
    where: str  # the region of the wrong values before shrinking, or "" if they showed no pattern
    features: dict[str, Any]  # of the case before shrinking
    count: int = 1  # of the cases that failed in this way
    folder: Path | None = None  # where it was saved
    stopped_early: bool = False  # shrinking ran out of calls
    roundings: tuple[str, ...] = ()  # the profiles and rules under which its cases would pass
    known: tuple[str, ...] = ()  # the known faults of the other side that fit

    def __repr__(self) -> str:
        return self.case.about

    @property
    def key(self) -> str:
        """Names the failure in a way that does not depend on the seed."""
        return self.case.failure

    def to_dict(self) -> dict[str, Any]:
        return {
            "key": self.key,
            "kind": self.kind,
            "summary": self.summary,
            "where": self.where,
            "roundings": list(self.roundings),
            "known": list(self.known),
            "features": self.features,
            "count": self.count,
            "report": self.case.about.splitlines(),
            "stopped_early": self.stopped_early,
            "folder": self.folder and str(self.folder),
        }


def distinct_failures(
    form: Form,
    faults: Iterable[tuple[Fault[Draft], int]],
    family: Family[Draft],
    examiner: Examiner,
    budget: int,
    folder: Path | None,
    is_numbered: bool,
    stop: Stop | None = None,
) -> tuple[Failure, ...]:
    """From the first fault of each symptom, and the count of its cases.

    After a `stop`, the faults are saved as they are, and then it is raised again with their reports.
    """
    failures: list[Failure] = []
    smallest: list[Fault[Draft]] = []  # for each of them

    def keyed(result: Shrunk[Draft]) -> Failure:
        failure, needs = (
            described(examiner.backend, result, family),
            family.needs(result.smallest.trial.draft),
        )
        key = key_for(form, result.smallest, needs, examiner.backend.name)
        return replace(failure, case=replace(failure.case, failure=key))

    for first, count in faults:
        home = folder / f"failure_{len(failures) + 1}" if folder and is_numbered else folder
        if home and not failures:  # shrinking may be interrupted, or killed by a kernel in this process
            keyed(Shrunk(first, first)).case.save(home)
        steps, result = [first], Shrunk(first, first, stopped_early=True)
        try:
            result = result if stop else shrunk(first, family, examiner, budget, steps.append)
        except (LostError, KeyboardInterrupt) as error:
            stop, result = error, Shrunk(first, steps[-1], len(steps) - 1, stopped_early=True)
        known = next((k for k, x in enumerate(smallest) if _explains(x, result.smallest, family)), None)
        if known is not None:
            failures[known] = replace(failures[known], count=failures[known].count + count)
            continue
        smallest.append(result.smallest)
        failures.append(replace(keyed(result), count=count, folder=home))
        if home:
            failures[-1].case.save(home)
    if stop:
        reports = [x.case.about + (f"\nSaved {x.folder}" if x.folder else "") for x in failures]
        findings = "\n\n".join(["The findings so far:", *reports]) if reports else ""
        raise (
            LostError(stop.message, findings) if isinstance(stop, LostError) else KeyboardInterrupt(findings)
        )
    return tuple(failures)


def _explains(known: Fault[Draft], other: Fault[Draft], family: Family[Draft]) -> bool:
    """Whether two shrunk faults are one after all: the other's case has all that the known one needs."""
    if not known.is_like(other):
        return False
    if known.kind != "values":
        return True
    needs, has = family.needs(known.trial.draft), family.needs(other.trial.draft)
    return needs == has or (bool(needs) and needs < has)


def described(backend: Backend, result: Shrunk[Draft], family: Family[Draft]) -> Failure:
    first, smallest = result.first, result.smallest
    case = smallest.trial.case.under(backend.contract)
    lines = [f"{backend.name} {_HEADLINES[smallest.kind]} {family.title(smallest.trial.draft)}"]
    lines += family.listing(smallest.trial.draft)
    lines += [f"input {k}: {shown(array)}" for k, array in enumerate(case.runs[0].inputs)]
    if len(case.runs) > 1:
        lines.append(f"It has {len(case.runs)} runs, and these are the inputs of the first.")
    lines += smallest.lines
    summary = first.lines[0].removeprefix("run 0, ")
    if smallest.kind == "exception":
        lines.append("That is an error in the Python code, so no values were compared.")
    if result.stopped_early:
        lines.append(
            f"Shrinking stopped early, after {result.calls:,} calls, so a smaller case may fail too."
        )
    if not result.is_steady:
        lines.append("A smaller case failed too, but only now and then, or with other values each time.")
    if not result.recurs:
        lines.append("It does not crash in a new process, so an earlier case may have written out of bounds.")
    elif smallest is not first and first.kind == "values":
        shapes = ", ".join(str(list(output.shape)) for output in first.trial.recorded.runs[0].outputs)
        region = f", in {first.region}" if first.region.partition(" of output")[0] not in summary else ""
        lines.append(f"Before shrinking, with an output of {shapes}: {summary.partition(': ')[2]}{region}")
    roundings, known = passing_roundings(backend.name, result), known_causes(backend.name, smallest)
    if roundings:
        others = f" So does {' or '.join(roundings[1:])}." if roundings[1:] else ""
        lines.append(f"With --rounding {roundings[0]}, oneop gives these same values.{others}")
        summary += f"; --rounding {roundings[0]} fits"
    elif known:
        summary += "; the cause is known"
    lines += known
    origin, timeout = origin_of(backend), min(backend.timeout, _LONGEST_TIMEOUT)
    evidence = Evidence(
        backend.name, smallest.kind, origin, versions_for(origin), timeout, smallest.run, (*smallest.outputs,)
    )
    case = replace(case, about="\n".join(lines), evidence=evidence)
    features = dict(family.features(first.trial.draft))
    failure = Failure(
        smallest.kind, summary, case, first.region, features, stopped_early=result.stopped_early
    )
    return replace(failure, roundings=tuple(roundings), known=tuple(known))

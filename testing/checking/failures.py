"""Turns the faults that a search met into distinct failures, each with its smallest case."""

import time
from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from oneop.schema.spec import Spec
from oneop.testing.backends.backend import DeclinedError, Kind, without_numbers
from oneop.testing.cases.case import Case
from oneop.testing.generate.search.draw import Recipe

from .judge import Fault, Judge
from .shrinking import shrink

# Shrinking ends after this many seconds, or the time of this many answers if that is longer.
_SHRINK_SECONDS, _SHRINK_ANSWERS = 60, 100
_HEADLINES: dict[Kind, str] = {
    "values": "disagrees on",
    "overrun": "writes out of bounds on",
    "crash": "crashes on",
    "hang": "hangs on",
    "exception": "raises an exception on",
    "error": "fails on",
}


@dataclass(frozen=True, repr=False)
class Failure:
    kind: Kind
    summary: str  # one line
    case: Case  # the smallest that shows it, with the reference kernel's outputs
    where: str  # the region of the wrong values before shrinking, or "" if they showed no pattern
    features: dict[str, Any]  # of the case before shrinking
    count: int = 1  # of the cases that failed in this way
    folder: Path | None = None  # where it was saved

    def __repr__(self) -> str:
        return self.case.about

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "summary": self.summary,
            "where": self.where,
            "features": self.features,
            "count": self.count,
            "report": self.case.about.splitlines(),
            "folder": self.folder and str(self.folder),
        }


def symptom(fault: Fault) -> Hashable:
    """Cases with the same symptom are taken for one failure, and only the first of them is shrunk."""
    return fault.kind, fault.cause, fault.is_off_by_one, without_numbers(fault.region)


def explains(known: Fault, other: Fault) -> bool:
    """Whether two shrunk faults are one after all: the other's case has all that the known one needs."""
    if not known.is_like(other):
        return False
    needs, has = _needs(known), _needs(other)
    return known.kind != "values" or needs == has or (bool(needs) and needs < has)


def _needs(smallest: Fault) -> set[str | int]:
    """The options, and the output's axes, that shrinking could not drop."""
    sizes = [size for output in smallest.case.runs[0].outputs for size in output.shape]
    options = (name for name in smallest.recipe.options if name != "output")
    return {*options, *(axis for axis, size in enumerate(sizes) if size > 1)}


def smallest_like(first: Fault, judge: Judge) -> Fault | None:
    """Shrinks a fault. Gives None for a crash that does not recur in a new process."""
    smallest, deadline = first, time.monotonic() + max(_SHRINK_SECONDS, _SHRINK_ANSWERS * judge.slowest)

    def recurrence(recipe: Recipe) -> Fault | None:
        try:
            fault = judge.fault_in(recipe)
        except DeclinedError:  # most crops make no valid model
            return None
        return fault if fault and fault.is_like(first) else None  # it must not slip to another fault

    def still_fails(recipe: Recipe) -> bool:
        nonlocal smallest
        fault = recurrence(recipe) if time.monotonic() < deadline else None
        smallest = fault or smallest
        return fault is not None

    # A stray write may kill the process many cases later. A crash has ended that process.
    if first.kind == "crash" and not recurrence(first.recipe):
        return None
    shrink(first.recipe, still_fails)
    if first.kind == "crash":
        judge.backend.close()
        return recurrence(smallest.recipe) or first
    return smallest


def described(name: str, first: Fault, smallest: Fault | None) -> Failure:
    """`smallest` is as `smallest_like` gave it."""
    shown = smallest or first
    recipe, case = shown.recipe, shown.case
    arguments = [*map(_shown, recipe.operands), *(f"{k}={v!r}" for k, v in recipe.options.items())]
    lines = [f"{name} {_HEADLINES[shown.kind]} {recipe.op}({', '.join(arguments)})"]
    lines += [f"input {k}: {_shown(array)}" for k, array in enumerate(case.runs[0].inputs)]
    if len(case.runs) > 1:
        lines.append(f"It has {len(case.runs)} runs, and each rotates these inputs by one more place.")
    lines += shown.lines
    summary = first.lines[0].removeprefix("run 0, ")
    if shown.kind == "exception":
        lines.append("That is an error in the Python code, so no values were compared.")
    if smallest is None:
        lines.append("It does not crash in a new process, so an earlier case may have written out of bounds.")
    elif smallest is not first and first.kind == "values":
        shapes = ", ".join(str(list(output.shape)) for output in first.case.runs[0].outputs)
        region = f", in {first.region}" if first.region and first.region not in summary else ""
        lines.append(f"Before shrinking, with an output of {shapes}: {summary.partition(': ')[2]}{region}")
    about = "\n".join(lines)
    return Failure(shown.kind, summary, replace(case, about=about), first.region, dict(first.recipe.features))


def _shown(operand: Any) -> str:
    if isinstance(operand, Spec):
        values = "" if operand.values is None else f" = {_shown(operand.encode(operand.values))}"
        return f"{operand!r}{values}"
    return f"{operand.ravel()[:300].tolist() if hasattr(operand, 'ravel') else operand!r:.300}"

"""Runs saved cases on a backend."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from oneop.schema.errors import ModelError, PrepareError
from oneop.schema.reader import load
from oneop.testing.backends.backend import Backend, BackendError, DeclinedError, LoadError
from oneop.testing.backends.choosing import Implementation, backend_for

from .case import Case

GRAVEST_FIRST = ("differs", "failed", "skipped", "equal")
_NAMED = 5  # of the operators that a fallback ran


class Outcome(NamedTuple):
    """What replaying a saved case showed."""

    folder: Path
    status: Literal["equal", "differs", "failed", "skipped"]
    lines: list[str]  # what differs, or what did not run


def run_cases(
    folders: Iterable[Path], on: Implementation, floats: str, tolerance: float | None
) -> list[Outcome]:
    outcomes = []
    backends: dict[str, Backend] = {}  # by rounding; a runtime's process is slow to start
    with ExitStack() as stack:
        for folder in folders:
            try:
                case = Case.load(folder)
                case = case if tolerance is None else replace(case, tolerance=tolerance)
                if (key := str(case.rounding)) not in backends:
                    backends[key] = stack.enter_context(backend_for(on, case.rounding, floats=floats))
                outcomes.append(_outcome(folder, case, backends[key]))
            except DeclinedError as error:
                outcomes.append(
                    Outcome(folder, "failed" if isinstance(error, LoadError) else "skipped", [str(error)])
                )
            except (BackendError, ModelError, PrepareError) as error:
                outcomes.append(Outcome(folder, "failed", [str(error)]))
    return outcomes


def _outcome(folder: Path, case: Case, backend: Backend) -> Outcome:
    session, judge = backend.open(case.content), case.judge(backend.open)
    lines: list[str] = []
    status: Literal["equal", "differs"] = "equal"
    for number, run in enumerate(case.runs):
        try:
            outputs = session(*run)
        except BackendError as error:
            # What the earlier runs showed still counts, but a failure is graver than a pass.
            if status == "equal" and not (number and isinstance(error, DeclinedError)):
                raise
            lines.append(f"not compared after run {number - 1}: {error}")
            break
        if differences := judge(run, outputs).lines(number):
            status, lines = "differs", lines + differences
    if declined := sorted(session.fallback):
        model = load(case.content)
        names = [f"op {op} ({model.op(model.subgraphs[0].operators[op])})" for op in declined[:_NAMED]]
        more = f" and {len(declined) - _NAMED:,} more" * (len(declined) > _NAMED)
        lines.append(f"{backend.name} declined {', '.join(names)}{more}, which a fallback ran")
    return Outcome(folder, status, lines)

"""Runs saved cases on a backend."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, NamedTuple

from oneop.schema.errors import InvokeError, ModelError, PrepareError
from oneop.schema.reader import load
from oneop.schema.wording import listed
from oneop.testing.backends.backend import Backend, BackendError, DeclinedError, LoadError
from oneop.testing.backends.choosing import Implementation, backend_for

from .case import Case

GRAVEST_FIRST = ("differs", "failed", "skipped", "equal")
_MOST_LISTED = 5  # of the operators that a fallback ran


class Outcome(NamedTuple):
    """What replaying a saved case showed."""

    folder: Path
    status: Literal["equal", "differs", "failed", "skipped"]
    lines: list[str]  # what differs, or what did not run
    symptom: str = ""  # of the backend's failure: its kind, or "one-step" for integers that are off by one


def run_cases(
    folders: Iterable[Path], on: Implementation, floats: str, timeout: float, prepare: Callable[[Case], Case]
) -> list[Outcome]:
    """`prepare` gives a case as it is to be judged, or raises `DeclinedError`."""
    outcomes = []
    backends: dict[str, Backend] = {}  # by rounding; a runtime's process is slow to start
    with ExitStack() as stack:
        for folder in folders:
            try:
                case = prepare(Case.load(folder))
                key = str(case.rounding)
                for other in (x for k, x in backends.items() if k != key and x.is_exclusive):
                    other.close()
                if key not in backends:
                    backends[key] = stack.enter_context(backend_for(on, case.rounding, timeout, floats))
                backends[key].contract = case.contract
                outcomes.append(_outcome(folder, case, backends[key]))
            except DeclinedError as error:
                outcomes.append(
                    Outcome(folder, "failed" if isinstance(error, LoadError) else "skipped", [str(error)])
                )
            except BackendError as error:
                outcomes.append(Outcome(folder, "failed", [str(error)], error.kind))
            except (ModelError, PrepareError, InvokeError) as error:
                outcomes.append(Outcome(folder, "failed", [str(error)]))
    return outcomes


def _outcome(folder: Path, case: Case, backend: Backend) -> Outcome:
    session, judge = backend.open(case.content), case.judge(backend.open)
    lines: list[str] = []
    symptom = ""
    for number, run in enumerate(case.runs):
        try:
            outputs = session(*run)
        except BackendError as error:
            # What the earlier runs showed still counts, but a failure is graver than a pass.
            if not symptom and not (number and isinstance(error, DeclinedError)):
                raise
            lines.append(f"not compared after run {number - 1}: {error}")
            break
        if not (judgement := judge(run, outputs)).is_right:
            symptom = "one-step" if judgement.is_off_by_one and symptom != "values" else "values"
            lines += judgement.lines(number)
    case.require_repeatable()
    if declined := sorted(session.fallback):
        model = load(case.content)
        names = [f"op {op} ({model.op(model.subgraphs[0].operators[op])})" for op in declined[:_MOST_LISTED]]
        lines.append(f"{backend.name} declined {listed(names, len(declined))}, which a fallback ran")
    return Outcome(folder, "differs" if symptom else "equal", lines, symptom)

"""Replays whole folders of saved cases."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from oneop.kernels.numerics.rounding import is_exact
from oneop.schema.errors import ModelError, UsageError
from oneop.testing.backends.backend import Backend, BackendError, DeclinedError
from oneop.testing.backends.choosing import Implementation, backend_for
from oneop.testing.boards.board_log import Log, outcomes_in_logs

from .case import Case, cases_in, require_tolerance
from .case import Outcome as Outcome


def replay(
    *folders: str | os.PathLike[str],
    on: Implementation = "reference",
    floats: str = "exact",
    tolerance: float | None = None,
    log: Log | Sequence[Log] | None = None,
) -> list[Outcome]:
    """Runs every case in or below the folders on a target, a runtime or an implementation.

    `floats` is for oneop's own targets, and `tolerance` replaces each case's own.
    With `log`, the results are read from what the exported runner printed: a file, its bytes, or a list
    of either. A log that is cut short, or has other cases too, gets a failed outcome of its own.
    """
    is_exact(floats)
    require_tolerance(tolerance)
    found = [case for top in folders for case in cases_in(top)]
    if log is not None:
        if on != "reference":
            raise UsageError("the results come from a log or from running the cases, not from both")
        if tolerance is not None:
            raise UsageError("a board compares with each case's own tolerance: set it when generating them")
        return outcomes_in_logs(found, [log] if isinstance(log, str | bytes | os.PathLike) else log)
    outcomes = []
    backends: dict[str, Backend] = {}  # by rounding; a runtime's process is slow to start
    with ExitStack() as stack:
        for folder in found:
            try:
                case = Case.load(folder)
                case = case if tolerance is None else replace(case, tolerance=tolerance)
                if (key := str(case.rounding)) not in backends:
                    backends[key] = stack.enter_context(backend_for(on, case.rounding, floats=floats))
                lines = case.differences(backends[key].open(case.content))
                outcomes.append(Outcome(folder, "differs" if lines else "equal", lines))
            except DeclinedError as error:
                outcomes.append(Outcome(folder, "skipped", [str(error)]))
            except (BackendError, ModelError) as error:
                outcomes.append(Outcome(folder, "failed", [str(error)]))
    return outcomes

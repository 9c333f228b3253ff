"""`replay` as users call it: on a backend, or from a board's log."""

import os
from collections.abc import Sequence
from dataclasses import replace

from oneop.kernels.numerics.rounding import is_exact
from oneop.schema.errors import UsageError
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.testing.backends.backend import TIMEOUT, require_timeout
from oneop.testing.backends.choosing import Implementation
from oneop.testing.cases.case import Case, cases_in
from oneop.testing.cases.replaying import Outcome, run_cases
from oneop.testing.generate.claims import Claims, contract_of
from oneop.testing.judging.contracts import Contract, ContractSource
from oneop.testing.tracing.runs import Trace

from .board_log import Log, outcomes_in_logs


@keeps_subnormals
def replay(
    *folders: str | os.PathLike[str],
    on: Implementation = "reference",
    floats: str = "exact",
    tolerance: float | None = None,
    contract: ContractSource = None,
    timeout: float = TIMEOUT,
    log: Log | Sequence[Log] | None = None,
) -> list[Outcome]:
    """Runs every case in or below the folders on a target, a runtime or an implementation.

    `floats` is for oneop's own targets, and `tolerance` and `contract` replace each case's own.
    With `log`, the results are read from what the exported runner printed: a file, its bytes, or a list
    of either. A log that is cut short, or has other cases too, gets a failed outcome of its own.
    """
    for folder in folders:
        if not isinstance(folder, str | os.PathLike):
            raise UsageError(f"{folder!r:.80} is not a folder of cases; give a backend as on=")
    is_exact(floats)
    require_timeout(timeout)
    terms = contract_of(contract, tolerance=tolerance)
    claims = Claims(terms)

    def prepare(case: Case) -> Case:
        if contract is not None:
            _require_claimed(case, terms, claims)
            case = replace(case, contract=terms).under(terms)
        return case if tolerance is None else replace(case, tolerance=tolerance)

    found = [case for top in folders for case in cases_in(top)]
    if log is None:
        return run_cases(found, on, floats, timeout, prepare)
    if on != "reference":
        raise UsageError("the results come from a log or from running the cases, not from both")
    if tolerance is not None:
        raise UsageError("a board compares with each case's own tolerance: set it when generating them")
    logs = [log] if isinstance(log, str | bytes | os.PathLike) else log
    return outcomes_in_logs(found, logs, None if contract is None else prepare)


def _require_claimed(case: Case, contract: Contract, claims: Claims) -> None:
    if any(table.keys() & {"claimed", "pin", "exclude"} for table in contract.tables.values()):
        trace = Trace(case.content, rounding=case.rounding)
        trace.run(case.runs[0].inputs)
        claims.require_claimed(trace)

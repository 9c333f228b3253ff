"""Searches for a model on which a user's implementation disagrees with the reference kernel."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.kernels.registry import Key
from oneop.schema.enums import TensorType
from oneop.schema.errors import UsageError
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.spec import Spec
from oneop.testing.backends.backend import (
    TIMEOUT,
    Backend,
    DeclinedError,
    LoadError,
    LostError,
    without_numbers,
)
from oneop.testing.backends.choosing import Implementation
from oneop.testing.backends.refusals import is_honest_refusal
from oneop.testing.generate import search
from oneop.testing.generate.claims import UnclaimedError
from oneop.testing.generate.search.registry import Form, form_of
from oneop.testing.judging.contracts import ContractSource
from oneop.testing.models.sources import Source
from oneop.testing.reducing.faults import SHRINK_CALLS, Fault
from oneop.testing.reducing.recipes import Where
from oneop.testing.reducing.trials import Draft, Family

from .coverage import Coverage
from .failures import Stop, distinct_failures, gravity
from .keys import row_name
from .saved import clear_failures
from .settings import Settings
from .triage import Sorted, Triage
from .verdict import Verdict

_MOST_SHRUNK = 12  # symptoms, in a search that keeps going


def check(
    op: Key,
    type: Spec | TensorType,
    implementation: Implementation,
    *,
    cases: int = search.DEFAULT_CASES,
    seed: int = 0,
    pin: Mapping[str, Any] | None = None,
    like: Source | Sequence[Source] | None = None,
    rounding: RoundingChoice = "litert",
    floats: str = "exact",
    tolerance: float | None = None,
    contract: ContractSource = None,
    compile_only: bool = False,
    where: Where | None = None,
    keep_going: bool = False,
    save: str | os.PathLike[str] | None = None,
    timeout: float = TIMEOUT,
    shrink_calls: int = SHRINK_CALLS,
    max_bytes: int | None = None,
    progress: Callable[[], object] = lambda: None,
) -> Verdict:
    """Compares up to `cases` models, and shrinks the first that disagrees. `save` is a folder for that case.

    `implementation` is `function(parameters, *operands)`, an object with `compile(model)`, the target that a
    kernel is registered under, a `Delegate`, a command, or a runtime's name. `pin` bounds sizes, options and
    operand types, `like` gives models whose layers to vary, and `where(parameters)` picks among those drawn.
    With `keep_going` the search goes on, and each distinct failure is shrunk and saved in a subfolder.
    `tolerance` is for floats, in place of the operator's own. `progress` is called for each model compared.
    `contract` says what the implementation claims. With `compile_only`, no model is run.
    `max_bytes` bounds a case's inputs, constants and outputs together.
    """
    steering = cases, seed, pin, like, rounding, floats, tolerance, contract
    settings = Settings(*steering, compile_only, where, keep_going, timeout, shrink_calls, max_bytes)
    form = form_of(op, type)
    settings.recipes(form)  # its refusals need no backend
    with settings.backend(implementation) as backend:
        coverage = Coverage(search.LazyFeatureSpace(form), settings.max_bytes_on(backend, form))
        recipes = settings.recipes(form, max_bytes=coverage.max_bytes)
        verdict = verdict_on(
            form, recipes, settings.family(form), coverage, backend, settings, save, progress
        )
    if not verdict.compared:
        raise UsageError(f"no model of {op} was compared: {verdict.reason}")
    return verdict


@keeps_subnormals
def verdict_on(
    form: Form,
    drafts: Iterable[Draft],
    family: Family[Draft],
    coverage: Coverage,
    backend: Backend,
    settings: Settings,
    save: str | os.PathLike[str] | None,
    progress: Callable[[], object],
    most_declined: float = float("inf"),
    triage: Triage[Draft] | None = None,
) -> Verdict:
    """The search, for any family of cases. It gives up if its first `most_declined` are all declined."""
    examiner, compared, reason = settings.examiner(backend), 0, ""
    stop: Stop | None = None
    fault: Fault[Draft] | None = None
    unloadable: Counter[str] = Counter()
    triage = triage or Triage(family, settings.keep_going, settings.shrink_calls)
    firsts: dict[Hashable, Sorted[Draft]] = {}
    counts: Counter[Hashable] = Counter()
    try:
        for draft in drafts:
            try:
                fault = examiner.fault_in(family.record(draft))
            except UnclaimedError as error:
                reason = reason or str(error)
                continue
            except DeclinedError as error:
                reason = str(error)
                if isinstance(error, LoadError) and not is_honest_refusal(reason):
                    unloadable[without_numbers(reason)] += 1
                coverage.add_declined(family.features(draft), reason)
                if not compared and coverage.reasons.total() >= most_declined:
                    break
                continue
            compared += 1
            coverage.add_compared(family.features(draft, examiner.fallback))
            progress()
            found = triage(fault, examiner, compared) if fault else None
            if found:
                firsts.setdefault(found.key, found)
                counts[found.key] += 1
            if compared == settings.cases or (found and not found.is_minor and not settings.keep_going):
                break
    except (LostError, KeyboardInterrupt) as error:
        if fault and not firsts:  # it was still being sorted
            firsts[None], counts[None] = Sorted(fault, None), 1
        if not firsts:
            raise
        stop = error
    # Crashes and their kin have few symptoms, and must not be crowded out by those of wrong values.
    chosen = sorted(firsts.values(), key=lambda x: (x.is_minor, x.fault.kind == "values", -counts[x.key]))
    chosen = chosen[: _MOST_SHRUNK if settings.keep_going else 1]
    faults = [
        (x.fault, counts[x.key]) for x in sorted(chosen, key=lambda x: (x.is_minor, gravity(x.fault.kind)))
    ]
    if folder := None if save is None else Path(save):
        clear_failures(folder, row_name(form).__eq__)
    used = dict(backend.contract.used) if backend.contract else {}  # shrinking would fill them
    failures = distinct_failures(
        form, faults, family, examiner, settings.shrink_calls, folder, settings.keep_going, stop
    )
    return Verdict(
        compared=compared,
        declined=coverage.reasons.total(),
        case=failures[0].case if failures else None,
        reason=reason,
        failed=counts.total(),
        failures=failures,
        coverage=coverage,
        is_cut_short=bool(failures) and not settings.keep_going,
        remarks=tuple(backend.remarks()),
        unloadable=dict(unloadable),
        allowances_used=used,
        was_run=not settings.compile_only,
    )

"""One row of a sweep: the search of one operator and type, here or on an executor."""

import os
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from oneop.kernels.registry import Key
from oneop.schema.errors import UsageError
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.testing.backends.backend import Backend, without_numbers
from oneop.testing.backends.choosing import Implementation
from oneop.testing.checking.checker import verdict_on
from oneop.testing.checking.coverage import Coverage
from oneop.testing.checking.failures import Failure, gravity
from oneop.testing.checking.graphs import GRAPHS, graph_search, verdict_on_graphs
from oneop.testing.checking.settings import NothingClaimedError, Settings
from oneop.testing.checking.verdict import Verdict
from oneop.testing.generate.search import feature_space
from oneop.testing.models.forms import Form

from .baseline import mark_news, retry
from .records import Record, as_data, failure_record

_LEAST_DECLINED = 20  # cases in a row, before a form counts as declined
_this_thread = threading.local()


@dataclass(frozen=True)
class Job:
    """What all rows share. It travels to an executor's workers."""

    against: Implementation
    settings: Settings
    graph_ops: Collection[Key] = ()  # for rows of graphs; none stand for any
    token: bytes = field(default_factory=lambda: os.urandom(16))


def row_on_executor(job: Job, form: Form, earlier: Sequence[Record]) -> Record:
    """A backend is slow to start, so a thread keeps its own until another sweep comes, or the thread ends."""
    if getattr(_this_thread, "token", None) != job.token:
        _this_thread.backend, _this_thread.token = job.settings.backend(job.against), job.token
    return run_row(job, form, earlier, _this_thread.backend)


@keeps_subnormals
def run_row(
    job: Job,
    form: Form,
    earlier: Sequence[Record],
    backend: Backend,
    folder: Path | None = None,
    progress: Callable[[], object] = lambda: None,
) -> Record:
    """`earlier` are the baseline's rows for this form. Their cases are tried first."""
    retried = retry(form, earlier, backend, job.settings)
    if isinstance(found := _search(job, form, backend, folder, progress), UsageError):
        status = "unclaimed" if isinstance(found, NothingClaimedError) else "skipped"
        verdict, remark = Verdict(0, 0), str(found)
    else:
        verdict, status, remark = found, found.status, _commonest_reason(found)
    verdict = _with_failures(verdict, retried.failures)
    if verdict.failures:
        status, remark = "failed", verdict.failures[0].summary
        backend.close()  # a fault may have damaged its process, and the next row must not depend on this one
    keys = {failure.key for failure in verdict.failures}
    row: Record = as_data(
        {"op": str(form[0]), "type": str(form[1])}
        | verdict.to_dict()
        | {
            "status": status,
            "remark": remark,
            "was_run": not job.settings.compile_only,
            "failures": list(map(failure_record, verdict.failures)),
            "fixed": sorted(set(retried.passed) - keys),
            "now_declined": sorted(set(retried.declined) - keys),
            "text": str(verdict).split("\n") if verdict.compared else [],
        }
    )
    mark_news(row, earlier)
    return row


def _search(
    job: Job, form: Form, backend: Backend, folder: Path | None, progress: Callable[[], object]
) -> Verdict | UsageError:
    """Or why no case could be drawn: it has no generator, or no case meets the pins and the contract."""
    settings = job.settings
    if form[0] == GRAPHS and settings.max_bytes:
        raise UsageError("a limit on a case's bytes is for single operators, and not for graphs")
    max_bytes = None if form[0] == GRAPHS else settings.max_bytes_on(backend, form)
    try:
        if form[0] == GRAPHS:
            search = graph_search(form[1], job.graph_ops or None, settings)
        else:
            recipes = settings.recipes(form, max_bytes=max_bytes)
            recipes = chain([next(recipes)], recipes)
    except UsageError as error:
        return error
    if form[0] == GRAPHS:
        return verdict_on_graphs(search, backend, settings, folder, progress)
    family, coverage = settings.family(form), Coverage(feature_space(*form), max_bytes)
    most_declined = max(settings.cases, _LEAST_DECLINED)
    return verdict_on(form, recipes, family, coverage, backend, settings, folder, progress, most_declined)


def _commonest_reason(verdict: Verdict) -> str:
    """For declining. A model that could not be loaded comes before any that was refused."""
    reasons = verdict.coverage.reasons.most_common() if verdict.coverage else []
    reasons.sort(key=lambda reason: without_numbers(reason[0]) not in verdict.unloadable)
    return reasons[0][0] if reasons else "" if verdict.compared else verdict.reason


def _with_failures(verdict: Verdict, retried: Sequence[Failure]) -> Verdict:
    """Adds the baseline's cases that still fail, unless the search has found the same again."""
    found = {failure.key for failure in verdict.failures}
    if not (added := list({x.key: x for x in retried if x.key not in found}.values())):
        return verdict
    failures = tuple(sorted([*verdict.failures, *added], key=lambda failure: gravity(failure.kind)))
    compared, failed = verdict.compared + len(added), verdict.failed + len(added)
    return replace(
        verdict,
        compared=compared,
        failed=failed,
        failures=failures,
        case=failures[0].case,
        is_cut_short=False,
    )

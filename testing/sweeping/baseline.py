"""Tells new failures from those that an earlier report has."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from oneop.testing.backends.backend import Backend, DeclinedError
from oneop.testing.checking.failures import Failure, described
from oneop.testing.checking.graphs import GRAPHS
from oneop.testing.checking.keys import covers, symptom_of, with_symptom
from oneop.testing.checking.settings import Settings
from oneop.testing.models.forms import Form
from oneop.testing.reducing.faults import Shrunk
from oneop.testing.reducing.graphs import Graphs
from oneop.testing.tracing.fed_model import FedModel

from .records import Record, Reports, case_of, name_of, new_failures, read_rows

_LEAST_EVIDENCE = 9  # a log-likelihood ratio that chance gives in fewer than 1 of 10,000 rows


def read_baseline(reports: Reports) -> dict[str, list[Record]]:
    """The rows, by name. Reports of several seeds may each have one."""
    rows: dict[str, list[Record]] = defaultdict(list)
    for row in read_rows(reports):
        rows[name_of(row)].append(row)
    return rows


@dataclass
class Retried:
    """What became of the cases that failed in the baseline."""

    failures: list[Failure] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)  # keys
    declined: list[str] = field(default_factory=list)


def retry(form: Form, earlier: Sequence[Record], backend: Backend, settings: Settings) -> Retried:
    """The right answers are worked out afresh, as the rounding or the contract may have changed."""
    retried = Retried()
    for was_run, old in ((row["was_run"], failure) for row in earlier for failure in row["failures"]):
        case, key = case_of(old), old["key"]
        tolerance = case.tolerance if settings.tolerance is None else settings.tolerance
        family = Graphs(
            settings.terms.rounding_of(case.content, settings.rounding), settings.floats, tolerance
        )
        first, *later = (run.inputs for run in case.runs)
        features = {name: x for name, x in old["features"].items() if not isinstance(x, list)}
        try:
            if form[0] != GRAPHS and (reason := settings.claims.why_unclaimed(form, features)):
                raise DeclinedError(reason)
            trial = family.record(FedModel(case.content, first, later_inputs=tuple(later)))
            fault = settings.examiner(backend).fault_in(trial)
        except DeclinedError:
            retried.declined.append(key)
            continue
        if fault is None:
            if not (was_run and settings.compile_only):  # compiling proves no fix of a run
                retried.passed.append(key)
            continue
        failure = described(backend, Shrunk(fault, fault), family)
        keyed = replace(failure.case, failure=with_symptom(key, symptom_of(fault, backend.name)))
        retried.failures.append(replace(failure, case=keyed, features=old["features"]))
    return retried


def mark_news(row: Record, earlier: Sequence[Record]) -> None:
    """Sets what the row has that the baseline's rows of that name did not."""
    known = [failure["key"] for old in earlier for failure in old["failures"]]
    for failure in row["failures"]:
        failure["is_new"] = not any(covers(key, failure["key"]) for key in known)
    row["worse"] = ""
    if row["failures"] and not new_failures(row) and all(_is_worse(row, old) for old in earlier):
        shares = (f"{x['failed']:,} of {x['compared']:,}" for x in (row, earlier[-1]))
        row["worse"] = "{} models fail, and in the baseline {}".format(*shares)
        max(row["failures"], key=lambda failure: failure["count"])["is_new"] = True
    row["newly_unloadable"] = [
        x for x in row["unloadable"] if all(x not in old["unloadable"] for old in earlier)
    ]
    if not row["compared"] and any(old["compared"] for old in earlier):
        row["now_declined"] = [name_of(row)]


def _is_worse(row: Record, old: Record) -> bool:
    """A new fault may look like a known one, and show only in how many models fail. This is a G-test."""
    if row["failed"] * old["compared"] <= old["failed"] * row["compared"]:
        return False
    together = _log_likelihood(row["failed"] + old["failed"], row["compared"] + old["compared"])
    apart = sum(_log_likelihood(x["failed"], x["compared"]) for x in (row, old))
    return apart - together > _LEAST_EVIDENCE


def _log_likelihood(failed: int, compared: int) -> float:
    return sum(count * math.log(count / compared) for count in (failed, compared - failed) if count)

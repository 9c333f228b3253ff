"""What a sweep found, worked out from its rows alone, so that it is the same however they were made."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from oneop.schema.wording import counted
from oneop.testing.judging.contracts import usage_lines

from .records import STATUSES, Record, name_of, new_failures, row_gravity

HEADERS = ("operator", "type", "result", "passed", "failed", "declined", "failure, or reason")


@dataclass(repr=False)
class Sweep:
    """True if it is complete and has no new failure, so `assert sweep(...)` is a test."""

    against: str
    rows: list[Record] = field(default_factory=list)  # as in a report
    missing: int = 0  # rows that were not finished, or that no merged report has
    strict: bool = False
    has_baseline: bool = False

    @property
    def status(self) -> Literal["passed", "failed", "incomplete"]:
        if any(map(new_failures, self.rows)):
            return "failed"
        return "incomplete" if any(self.gaps()) else "passed"

    def __bool__(self) -> bool:
        return self.status == "passed"

    def gaps(self) -> Iterator[str]:
        """Why it is no all-clear, even if nothing fails."""
        if self.missing:
            yield f"{self.missing:,} of {self.missing + len(self.rows):,} rows are missing."
        for row in self.rows:
            yield from (f"Cannot load a model of {name_of(row)}: {x}" for x in row["newly_unloadable"])
        if self.rows and not any(row["compared"] for row in self.rows):
            yield "Nothing was compared."
        elif self.strict and any(
            row["declined"] or row["status"] in ("declined", "skipped") for row in self.rows
        ):
            yield "Some models were declined or skipped."

    @property
    def gravest_first(self) -> list[Record]:
        return sorted(self.rows, key=row_gravity)

    @property
    def totals(self) -> dict[str, int]:
        counts = Counter(row["status"] for row in self.rows)
        return {status: counts[status] for status in STATUSES if status != "unclaimed" or counts[status]}

    @property
    def allowances_used(self) -> dict[str, float]:
        used: dict[str, float] = {}
        for row in self.rows:
            used |= {clause: max(x, used.get(clause, 0)) for clause, x in row["allowances_used"].items()}
        return used

    def news(self) -> list[str]:
        """What has changed since the baseline, and the gaps. The gravest comes first."""
        rows = self.gravest_first
        if not self.has_baseline:
            return list(self.gaps())
        new = [f"New: {x['key']}: {x['summary']}" for row in rows for x in new_failures(row)]
        known = sum(len(row["failures"]) for row in rows) - len(new)
        return [
            f"Failures: {len(new):,} new, and {known:,} that the baseline has.",
            *new,
            *(f"Worse: {name_of(row)}: {row['worse']}" for row in rows if row.get("worse")),
            *self.gaps(),
            *(f"Now declined: {name}" for row in rows for name in row["now_declined"]),
            *(f"Fixed: {key}" for row in rows for key in row["fixed"]),
        ]

    def summary(self, with_keys: bool = False) -> list[str]:
        was_run = all(row["was_run"] for row in self.rows)
        counts = [f"{n:,} {result_of(status, was_run)}" for status, n in self.totals.items() if n]
        models = sum(row["compared"] for row in self.rows)
        extent = f"{counted(models, 'model')} {'compared' if was_run else 'tried, and none run'}"
        totals = f"Against {self.against}, with {extent}. Rows: {', '.join(counts) or 'none'}."
        # A gap is the gravest finding only if nothing fails.
        lines = [*self.news(), totals]
        if self.totals["failed"] and not self.has_baseline:
            failures = (x for row in self.gravest_first for x in row["failures"])
            keys = ", ".join(dict.fromkeys(failure["key"] for failure in failures))
            lines = [totals, *[f"Failures: {keys}"] * with_keys, *self.news()]
        return [*lines, *usage_lines(self.allowances_used)]

    def __repr__(self) -> str:
        return "\n".join(self.summary(with_keys=True))

    def to_dict(self) -> dict[str, Any]:
        head = {
            "against": self.against,
            "status": self.status,
            "totals": self.totals,
            "missing": self.missing,
        }
        return head | {"allowances_used": self.allowances_used, "results": self.rows}


def result_of(status: str, was_run: bool) -> str:
    return "compiled" if status == "passed" and not was_run else status


def row_result(row: Record) -> str:
    """One word for a table."""
    if row["failures"] and not new_failures(row):
        return "known"
    return result_of(row["status"], row["was_run"])

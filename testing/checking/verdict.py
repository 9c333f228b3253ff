"""What a search found."""

from dataclasses import dataclass, field
from typing import Any, Literal

from oneop.testing.cases.case import Case
from oneop.testing.judging.contracts import usage_lines

from .coverage import Coverage
from .failures import Failure


@dataclass(frozen=True, repr=False)
class Verdict:
    """True if no disagreement was found, so `assert check(...)` is a test."""

    compared: int
    declined: int
    case: Case | None = None  # the smallest of the first failure, with the reference kernel's outputs
    reason: str = ""  # why the last declined model was declined
    failed: int = 0  # of those compared
    failures: tuple[Failure, ...] = ()  # the distinct ones
    coverage: Coverage | None = None
    is_cut_short: bool = True  # if it failed: the search ended there
    remarks: tuple[str, ...] = ()  # on the failures, and on the backend
    # Of the declined models, those that a runtime could not load, and did not say that it lacks. By reason.
    unloadable: dict[str, int] = field(default_factory=dict)
    allowances_used: dict[str, float] = field(default_factory=dict)  # the largest share, for each clause
    was_run: bool = True  # or else the models were only compiled

    def __bool__(self) -> bool:
        return self.case is None

    @property
    def status(self) -> Literal["passed", "failed", "declined"]:
        return "failed" if self.case else "passed" if self.compared else "declined"

    def __repr__(self) -> str:
        if self.case and self.is_cut_short:
            return "\n".join([self.case.about, *self.remarks])
        coverage = self.coverage.lines() if self.coverage else []
        coverage = [*usage_lines(self.allowances_used), *coverage]
        declined = f"{self.declined} were declined"
        if self.unloadable:
            declined += f", of which {sum(self.unloadable.values())} could not be loaded"
        if not self.case:
            result = "agree" if self.was_run else "compile, and none was run"
            return "\n".join([f"{self.compared} models {result}; {declined}", *self.remarks, *coverage])
        lines = [f"{self.failed} of {self.compared} models fail; {declined}"]
        for number, failure in enumerate(self.failures, 1):
            lines += ["", f"Failure {number}, in {failure.count} of them:", failure.case.about]
        if unsorted := self.failed - sum(failure.count for failure in self.failures):
            lines += ["", f"{unsorted} more fail with rarer symptoms, and were not shrunk."]
        return "\n".join([*lines, *self.remarks, "", *coverage])

    def to_dict(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "compared": self.compared,
            "failed": self.failed,
            "declined": self.declined,
            "unloadable": self.unloadable,
            "allowances_used": self.allowances_used,
            "failures": [failure.to_dict() for failure in self.failures],
            "remarks": list(self.remarks),
            "coverage": self.coverage and self.coverage.to_dict(),
        }

"""What a search found."""

from dataclasses import dataclass
from typing import Any, Literal

from oneop.testing.cases.case import Case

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
    remarks: tuple[str, ...] = ()  # on the failures

    def __bool__(self) -> bool:
        return self.case is None

    @property
    def status(self) -> Literal["passed", "failed", "declined"]:
        return "failed" if self.case else "passed" if self.compared else "declined"

    def __repr__(self) -> str:
        if self.case and self.is_cut_short:
            return "\n".join([self.case.about, *self.remarks])
        coverage = self.coverage.lines() if self.coverage else []
        declined = f"{self.declined} were declined"
        if not self.case:
            return "\n".join([f"{self.compared} models agree; {declined}", *coverage])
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
            "failures": [failure.to_dict() for failure in self.failures],
            "remarks": list(self.remarks),
            "coverage": self.coverage and self.coverage.to_dict(),
        }

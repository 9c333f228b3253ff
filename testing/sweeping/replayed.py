"""The failures that a replay's baseline has. It is a report of `check`, or what `replay --json` printed."""

from contextlib import suppress
from typing import Any

from oneop.schema.errors import ModelError, UsageError
from oneop.testing.cases.case import Case
from oneop.testing.cases.replaying import Outcome
from oneop.testing.checking.keys import covers

from .records import Reports, checked_row, lines_of


class KnownCases:
    def __init__(self, reports: Reports) -> None:
        self._symptoms: dict[str, set[str]] = {}  # by a case's digest, or by a failure's key
        self._keys: set[str] = set()
        for place, line in lines_of(reports):
            try:
                self._add(place, line)
            except (LookupError, TypeError, AttributeError):
                raise UsageError(f"{place} is not what this version's `replay --json` prints") from None

    def _add(self, place: str, line: Any) -> None:
        if isinstance(line, dict) and "cases" in line:
            found = [(case["digest"], case["symptom"]) for case in line["cases"]]
        else:
            found = []
            for failure in checked_row(place, line)["failures"]:
                symptom = "one-step" if failure["key"].split("/")[2] == "one-step" else failure["kind"]
                found += [(failure["case"]["digest"], symptom), (failure["key"], symptom)]
                self._keys.add(failure["key"])
        for name, symptom in found:
            if name and symptom:
                self._symptoms.setdefault(name, set()).add(symptom)

    def symptoms(self, case: Case | None) -> set[str]:
        """The ways in which it failed in the baseline. A large error is sometimes off by only one step."""
        names = [case.digest(), *(key for key in self._keys if covers(key, case.failure))] if case else []
        found = {symptom for name in names for symptom in self._symptoms.get(name, ())}
        return found | {"one-step"} if "values" in found else found


def case_behind(outcome: Outcome) -> Case | None:
    with suppress(ModelError):  # the outcome may be a log's, or a damaged case's
        return Case.load(outcome.folder)
    return None

"""What the pytest plugin sets for every model in the process, and what it learns from them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from oneop.testing.backends.choosing import Implementation
    from oneop.testing.cases.case import Case


@dataclass
class Credit:
    """How much of a test, or of a fixture, the target under test really ran."""

    # These two end the test, past any `pytest.raises`.
    skip: Callable[[str], NoReturn]
    fail: Callable[[str], NoReturn]
    has_models: bool = False  # it built or used a model, on any target
    has_run: bool = False  # the target ran one of them
    gap: str = ""  # the first work that the target left undone
    # Each tells of a gap once the test is over, for an interpreter that the test runs by itself.
    late_gaps: list[Callable[[], str]] = field(default_factory=list)

    def record_gap(self, reason: str) -> None:
        self.gap = self.gap or reason

    def give_up(self, reason: str) -> NoReturn:
        self.record_gap(reason)
        self.skip(reason)

    def include(self, other: "Credit") -> None:
        self.has_models |= other.has_models
        self.has_run |= other.has_run
        self.record_gap(other.gap)
        self.late_gaps += other.late_gaps


@dataclass
class Harness:
    target: "Implementation" = "reference"  # for models that name none
    credit: Credit | None = None  # only under `--oneop-target`
    on_invoke: "Callable[[Case], None] | None" = None  # only under `--oneop-save`

    def record_model(self) -> None:
        if self.credit:
            self.credit.has_models = True


harness = Harness()

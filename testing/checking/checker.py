"""Searches for a model on which a user's implementation disagrees with the reference kernel."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.kernels.registry import Key, find
from oneop.schema.enums import TensorType
from oneop.schema.errors import UsageError
from oneop.schema.spec import Spec
from oneop.testing.backends.backend import TIMEOUT, Backend, DeclinedError
from oneop.testing.backends.choosing import Implementation, backend_for
from oneop.testing.generate import search
from oneop.testing.generate.search.draw import Recipe
from oneop.testing.generate.search.registry import Form, form_of
from oneop.testing.models.sources import Source

from .coverage import Coverage
from .failures import Failure, described, explains, smallest_like, symptom
from .generating import require_search
from .judge import Fault, Judge, Where
from .verdict import Verdict

_DRAWS = 10  # for each case that is asked for, as some are declined
_MOST_SHRUNK = 12  # symptoms, in a search that keeps going
# After one hang, a call counts as another once it takes this many times the slowest answer, or seconds.
_HANG_TIMEOUT_FACTOR, _MIN_HANG_TIMEOUT = 10, 1.0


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
    where: Where | None = None,
    keep_going: bool = False,
    save: str | os.PathLike[str] | None = None,
    timeout: float = TIMEOUT,
    progress: Callable[[], object] = lambda: None,
) -> Verdict:
    """Compares up to `cases` models, and shrinks the first that disagrees. `save` is a folder for that case.

    `implementation` is `function(parameters, *operands)`, the target that a kernel is registered
    under, a `Delegate`, a command, or a runtime's name. `pin` bounds sizes, options and operand types,
    `like` gives models whose layers to vary, and `where(parameters)` picks among the models drawn.
    With `keep_going` the search goes on, and each distinct failure is shrunk and saved in a subfolder.
    `tolerance` is for floats, in place of the operator's own. `progress` is called for each model compared.
    """
    settings = Settings(cases, seed, pin, like, rounding, floats, tolerance, where, keep_going, timeout)
    form = form_of(op, type)
    recipes = settings.recipes(form)
    with settings.backend(implementation) as backend:
        verdict = verdict_on(form, recipes, backend, settings, None if save is None else Path(save), progress)
    if not verdict.compared:
        raise UsageError(f"no model of {op} was compared: {verdict.reason}")
    return verdict


@dataclass(frozen=True)
class Settings:
    """The arguments of `check` that hold for any operator."""

    cases: int
    seed: int = 0
    pin: Mapping[str, Any] | None = None
    like: Source | Sequence[Source] | None = None
    rounding: RoundingChoice = "litert"
    floats: str = "exact"
    tolerance: float | None = None
    where: Where | None = None
    keep_going: bool = False
    timeout: float = TIMEOUT

    def __post_init__(self) -> None:
        require_search(self.cases, self.rounding, self.floats, self.tolerance)
        if not self.timeout > 0:
            raise UsageError(f"the timeout must be positive; got {self.timeout}")

    def backend(self, implementation: Implementation) -> Backend:
        return backend_for(implementation, self.rounding, self.timeout, self.floats)

    def recipes(self, form: Form) -> Iterable[Recipe]:
        if not all(kernel.is_builtin for kernel in find(form[0], target="reference")):
            raise UsageError(
                f"a user's kernel replaces the reference one of {form[0]}: give it its own target="
            )
        count = _DRAWS * self.cases
        return search.cases(
            *form, count=count, seed=self.seed, pin=self.pin, like=self.like, rounding=self.rounding
        )


def verdict_on(
    form: Form,
    recipes: Iterable[Recipe],
    backend: Backend,
    settings: Settings,
    folder: Path | None,
    progress: Callable[[], object],
    most_declined: float = float("inf"),
) -> Verdict:
    """The search gives up if its first `most_declined` cases are all declined."""
    backend.timeout = settings.timeout
    judge = Judge(backend, settings.rounding, settings.floats, settings.tolerance, settings.where)
    coverage, compared, reason = Coverage(form), 0, ""
    firsts: dict[Hashable, Fault] = {}
    counts: Counter[Hashable] = Counter()
    for recipe in recipes:
        try:
            fault = judge.fault_in(recipe)
        except DeclinedError as error:
            reason = str(error)
            coverage.add_declined(recipe.features, reason)
            if not compared and coverage.reasons.total() >= most_declined:
                break
            continue
        compared += 1
        coverage.add_compared(recipe.features)
        progress()
        if fault:
            firsts.setdefault(symptom(fault), fault)
            counts[symptom(fault)] += 1
            if fault.kind == "hang" and judge.slowest:
                backend.timeout = min(
                    backend.timeout, max(_HANG_TIMEOUT_FACTOR * judge.slowest, _MIN_HANG_TIMEOUT)
                )
        if compared == settings.cases or (fault and not settings.keep_going):
            break
    # Crashes and their kin have few symptoms, and must not be crowded out by those of wrong values.
    ranked = sorted(counts, key=lambda key: (firsts[key].kind == "values", -counts[key]))[:_MOST_SHRUNK]
    failures = _distinct([(firsts[key], counts[key]) for key in ranked], judge, folder, settings.keep_going)
    return Verdict(
        compared=compared,
        declined=coverage.reasons.total(),
        case=failures[0].case if failures else None,
        reason=reason,
        failed=counts.total(),
        failures=failures,
        coverage=coverage,
        is_cut_short=bool(failures) and not settings.keep_going,
    )


def _distinct(
    faults: Iterable[tuple[Fault, int]], judge: Judge, folder: Path | None, is_numbered: bool
) -> tuple[Failure, ...]:
    """From the first fault of each symptom, and the count of its cases."""
    failures: list[Failure] = []
    shrunk: list[Fault] = []  # for each of them
    for first, count in faults:
        home = folder / f"failure_{len(failures) + 1}" if folder and is_numbered else folder
        if home and not failures:  # shrinking may be interrupted, or killed by a kernel in this process
            described(judge.backend.name, first, first).case.save(home)
        smallest = smallest_like(first, judge)
        known = next((k for k, fault in enumerate(shrunk) if explains(fault, smallest or first)), None)
        if known is not None:
            failures[known] = replace(failures[known], count=failures[known].count + count)
            continue
        shrunk.append(smallest or first)
        failures.append(replace(described(judge.backend.name, first, smallest), count=count, folder=home))
        if home:
            failures[-1].case.save(home)
    return tuple(failures)

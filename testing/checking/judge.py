"""Runs one case on both sides, and says what is wrong with the other side's answer."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import starmap
from types import SimpleNamespace
from typing import Any

import numpy as np

from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.schema.errors import Error
from oneop.schema.values import Array
from oneop.testing.backends.backend import Backend, BackendError, DeclinedError, Kind
from oneop.testing.backends.functions import FunctionBackend
from oneop.testing.cases.case import Case
from oneop.testing.generate.search.draw import Recipe
from oneop.testing.tracing.parameters import parameters_of
from oneop.testing.tracing.runs import Trace
from oneop.testing.values.matchers import Result, like_golden, widened
from oneop.testing.values.regions import region_of

from .generating import run_reference, with_static_shapes

Where = Callable[[Any], object]


@dataclass(frozen=True)
class Fault:
    """What went wrong on one case."""

    recipe: Recipe
    case: Case
    kind: Kind
    cause: str  # tells apart the faults of one kind
    lines: list[str]
    region: str = ""  # of the wrong values
    is_off_by_one: bool = False

    def is_like(self, other: "Fault") -> bool:
        """A large error is not like one of a single step, which may well be a rounding fault."""
        is_as_large = other.is_off_by_one or not self.is_off_by_one
        return is_as_large and (self.kind, self.cause) == (other.kind, other.cause)


@dataclass
class Judge:
    backend: Backend
    rounding: RoundingChoice
    floats: str
    tolerance: float | None  # in place of each recipe's own
    where: Where | None
    slowest: float = 0  # seconds, of the backend's answers so far

    def fault_in(self, recipe: Recipe) -> Fault | None:
        """Raises `DeclinedError` if the case is not compared."""
        try:
            trace, case = run_reference(recipe, self.rounding, self.floats, self.tolerance)
        except Error as error:
            raise DeclinedError(f"oneop has no answer under this rounding: {error}") from error
        if self.where and not self.where(SimpleNamespace(**parameters_of(trace.graph.tasks[0]))):
            raise DeclinedError("`where` turned it down")
        try:
            answers = self._answers(trace, case)
        except DeclinedError:
            raise
        except BackendError as error:
            lines = [*str(error).splitlines(), *error.details]
            return Fault(recipe, with_static_shapes(trace, case), error.kind, error.cause, lines)
        for number, (outputs, run) in enumerate(zip(answers, case.runs, strict=True)):
            if lines := case.differences_in_run(number, outputs):
                cause, region, is_off_by_one = _symptoms(outputs, run.outputs, case.tolerance)
                return Fault(
                    recipe, with_static_shapes(trace, case), "values", cause, lines, region, is_off_by_one
                )
        return None

    def _answers(self, trace: Trace, case: Case) -> list[Sequence[Array]]:
        """The outputs of each run."""
        start, backend, (task,) = time.monotonic(), self.backend, trace.graph.tasks
        if (
            isinstance(backend, FunctionBackend) and len(case.runs) == 1
        ):  # with no file, a case costs half as much
            answers: list[Sequence[Array]] = [backend.repeat(trace, case.runs[0].outputs)]
        elif isinstance(backend, FunctionBackend) and not any(x.declared.is_variable for x in task.sources):
            raise DeclinedError(
                "no operand holds its state, so a function cannot follow it over several runs"
            )
        else:
            case = with_static_shapes(trace, case)
            answers = list(starmap(backend.open(case.content), case.runs))
        self.slowest = max(self.slowest, time.monotonic() - start)
        return answers


def _symptoms(outputs: Sequence[Array], goldens: Sequence[Array], tolerance: float) -> tuple[str, str, bool]:
    """The cause, the region of the wrong values, and whether they are integers that are off by one."""
    if [(x.dtype, x.shape) for x in outputs] != [(x.dtype, x.shape) for x in goldens]:
        return "shape or type", "", False
    masks = [like_golden(y, tolerance).wrong(Result(x), y) for x, y in zip(outputs, goldens, strict=True)]
    position = next(k for k, wrong in enumerate(masks) if wrong.any())
    got, golden, region = outputs[position], goldens[position], region_of(masks[position])
    is_off_by_one = golden.dtype.kind in "iu" and bool(np.abs(widened(got) - widened(golden)).max() == 1)
    return "", f"{region} of output {position}" if region and position else region, is_off_by_one

"""Finds the rounding rules and profiles under which an operator gives what the other side gave."""

from collections.abc import Sequence

import numpy as np

from oneop.interpreter.interpreter import Interpreter
from oneop.kernels.numerics.fixed_point import Rule
from oneop.kernels.numerics.profiles import PROFILES
from oneop.schema.errors import InvokeError, PrepareError
from oneop.testing.backends.backend import BackendError, Session
from oneop.testing.judging.judgement import are_identical
from oneop.testing.tracing.cutting import Piece
from oneop.testing.tracing.runs import Run

from .finding import Finding

_KEPT_BYTES = 1 << 21  # of the runs that agree, and again of those that differ
_PROBES, _PROBED_VALUES = 3000, 1 << 21


class RoundingEvidence:
    """Runs of one operator with the other side's outputs. Those that agree rule out rules as well."""

    def __init__(self, piece: Piece) -> None:
        self._piece = piece
        self._runs: list[Run] = []
        self._bytes = {False: 0, True: 0}

    def add(self, run: Run, differs: bool) -> None:
        if self._piece.has_state or self._bytes[differs] < _KEPT_BYTES:  # state needs every run
            self._runs.append(run)
            self._bytes[differs] += sum(array.nbytes for array in (*run.inputs, *run.outputs))

    def rules(self, session: Session | None) -> list[str]:
        """With a session, further inputs are tried to tell apart the rules that fit."""
        for names in (list(map(str, Rule)), PROFILES):
            fitting = {name: interpreter for name in names if (interpreter := self._fitting(name))}
            if fitting and session and not self._piece.has_state:
                fitting = self._narrowed(fitting, session)
            if fitting:
                return list(fitting)
        return []

    def fits(self, rounding: str) -> bool:
        return self._fitting(rounding) is not None

    def _fitting(self, rounding: str) -> Interpreter | None:
        interpreter = Interpreter(
            model_content=self._piece.content, target="reference", rounding=rounding, floats="exact"
        )
        try:
            fits = all(are_identical(interpreter.run(*run.inputs), run.outputs) for run in self._runs)
        except (PrepareError, InvokeError):
            return None
        return interpreter if fits else None

    def _narrowed(self, fitting: dict[str, Interpreter], session: Session) -> dict[str, Interpreter]:
        """Shuffled inputs stay in the range that the operator sees. Only the telling ones are sent."""
        rng, sample = np.random.default_rng(0), self._runs[0]
        size = 1 + sum(array.size for array in (*sample.inputs, *sample.outputs))
        for probe in range(min(_PROBES, _PROBED_VALUES // size + 1)):
            if len(fitting) < 2:
                break
            originals = self._runs[probe % len(self._runs)].inputs
            inputs = [rng.permutation(array.ravel()).reshape(array.shape) for array in originals]
            try:
                answers = {name: interpreter.run(*inputs) for name, interpreter in fitting.items()}
            except InvokeError:
                break
            first, *others = answers.values()
            if not all(are_identical(first, other) for other in others):
                try:
                    got = session(inputs, first)
                except BackendError:
                    break
                fitting = {name: it for name, it in fitting.items() if are_identical(answers[name], got)}
        return fitting


def fitting_roundings(evidence: Sequence[RoundingEvidence], other_side: str) -> list[str]:
    """The other side's own profile if that fits all the evidence, or else each rule and profile that does."""
    if other_side in PROFILES and all(each.fits(other_side) for each in evidence):
        return [other_side]
    return [name for name in (*map(str, Rule), *PROFILES) if all(each.fits(name) for each in evidence)]


def name_profile(operators: Sequence[tuple[Finding, RoundingEvidence]], other_side: str) -> None:
    """Looks for a profile that gives every difference, and keeps the operators that agree as they are."""
    differing = [(finding, evidence) for finding, evidence in operators if finding.status == "differs"]
    if not differing or any(finding.is_float for finding, _ in differing):
        return
    agreeing = [(x, evidence) for x, evidence in operators if x.status == "equal" and not x.is_float]
    for profile in sorted(PROFILES, key=lambda name: name != other_side):
        if all(evidence.fits(profile) for _, evidence in (*differing, *agreeing)):
            for finding, _ in differing:
                finding.profile = profile
            return

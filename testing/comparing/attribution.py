"""Finds the rounding rules and profiles under which an operator gives what the other side gave."""

from collections.abc import Sequence

import numpy as np

from oneop.interpreter.interpreter import Interpreter
from oneop.kernels.numerics.fixed_point import Rule
from oneop.kernels.numerics.profiles import PROFILES
from oneop.schema.errors import InvokeError, PrepareError
from oneop.schema.values import Array
from oneop.testing.backends.backend import BackendError, Session
from oneop.testing.cases.case import Run
from oneop.testing.tracing.layers import Layer

_KEPT_BYTES = 1 << 21  # of the runs that agree, and again of those that differ
_PROBES, _PROBED_VALUES = 3000, 1 << 21


class Evidence:
    """Runs of one operator with the other side's outputs. Those that agree rule out rules as well."""

    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        self._runs: list[Run] = []
        self._bytes = {False: 0, True: 0}

    def add(self, run: Run, differs: bool) -> None:
        if self._layer.has_state or self._bytes[differs] < _KEPT_BYTES:  # state needs every run
            self._runs.append(run)
            self._bytes[differs] += sum(array.nbytes for array in (*run.inputs, *run.outputs))

    def rules(self, session: Session | None) -> list[str]:
        """With a session, further inputs are tried to tell apart the rules that fit."""
        for names in (list(map(str, Rule)), PROFILES):
            fitting = {name: interpreter for name in names if (interpreter := self._fitting(name))}
            if fitting and session and not self._layer.has_state:
                fitting = self._narrowed(fitting, session)
            if fitting:
                return list(fitting)
        return []

    def fits(self, rounding: str) -> bool:
        return self._fitting(rounding) is not None

    def _fitting(self, rounding: str) -> Interpreter | None:
        interpreter = Interpreter(
            model_content=self._layer.content, target="reference", rounding=rounding, floats="exact"
        )
        try:
            fits = all(_equal(interpreter.run(*run.inputs), run.outputs) for run in self._runs)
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
            if not all(_equal(first, other) for other in others):
                try:
                    theirs = session(inputs, first)
                except BackendError:
                    break
                fitting = {name: it for name, it in fitting.items() if _equal(answers[name], theirs)}
        return fitting


def _equal(a: Sequence[Array], b: Sequence[Array]) -> bool:
    return all(map(np.array_equal, a, b))

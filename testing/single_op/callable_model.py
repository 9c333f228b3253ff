"""A model that is called like a function, on the target that it names or on the pytest plugin's."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np

from oneop.interpreter.interpreter import Interpreter
from oneop.kernels.numerics.rounding import is_exact
from oneop.schema.errors import PrepareError, UsageError
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.values import Array
from oneop.testing.backends.backend import BackendError, DeclinedError
from oneop.testing.backends.refusals import is_about_the_model
from oneop.testing.models.sources import has_state
from oneop.testing.values.results import Result, Results

from .harness import Credit, harness
from .runners import FinishedModel, InterpreterRunner, ModelRunner, is_own_target, runner_for

if TYPE_CHECKING:
    from oneop.testing.backends.choosing import Implementation
    from oneop.testing.tracing.runs import Run


class CallableModel(ABC):
    """What `SingleOpModel` and `GraphBuilder` share."""

    def _run_on(self, target: "Implementation | None", floats: str) -> None:
        harness.record_model()
        if target is not None:
            is_own_target(target)
        is_exact(floats)
        self._target = target
        # By the target's identity or name, as a model that outlives a test may be run on several.
        self._runners: dict[object, ModelRunner] = {}

    @abstractmethod
    def _finished(self) -> FinishedModel: ...

    @property
    def target(self) -> "Implementation":
        return harness.target if self._target is None else self._target

    @keeps_subnormals
    def __call__(self, /, *values: Any, **named: Any) -> Result:
        """Runs the model on inputs given by position or by name. Several outputs come as a tuple.

        That tuple is typed as a `Result` too, so that both `y.raw` and `a, b = model(x)` pass a type check.
        """
        inputs, runner = self.encode(*values, **named), self._runner()
        try:
            with self._crediting(runner):
                arrays = runner.run(inputs)
        finally:
            earlier, runner.history = runner.history, None
        if harness.on_invoke:
            runner.history = _saved(runner, earlier, inputs, arrays)
        specs = runner.model.outputs
        results = [Result(x, spec.quantization) for x, spec in zip(arrays, specs, strict=True)]
        return results[0] if len(results) == 1 else cast(Result, Results(results))

    def encode(self, /, *values: Any, **named: Any) -> list[Array]:
        """Values for the inputs, as the arrays that the model takes."""
        specs = self._finished().inputs
        given = dict(zip(specs, values, strict=False)) | named
        if len(values) + len(named) != len(specs) or given.keys() != specs.keys():
            listed = ", ".join(f"{name} {spec!r}" for name, spec in specs.items())
            got = " and ".join([f"{len(values)} by position", *named])
            raise UsageError(f"the model has {len(specs)} inputs ({listed}); got {got}")
        return [
            spec.encode(np.asarray(x) if isinstance(x := given[name], Result) else x, f"input {k}")
            for k, (name, spec) in enumerate(specs.items())
        ]

    def prepare(self) -> None:
        """Raises `PrepareError` if the target refuses the model. Another runtime also runs it, on ones."""
        runner = self._runner()
        with self._crediting(runner):
            try:
                runner.prepare()
            except DeclinedError as error:
                if self._credit and not is_about_the_model(str(error)):
                    raise
                raise PrepareError(str(error)) from None

    def reset(self) -> None:
        """Goes back to the state before the first call, on every target."""
        for runner in self._runners.values():
            runner.reset()
            runner.history = ()

    @property
    def interpreter(self) -> Interpreter:
        """The one that runs the model on a target of oneop's own. Another runtime has none."""
        runner = self._runner()
        if not isinstance(runner, InterpreterRunner):
            self._refuse(
                f"{runner.name} has no .interpreter of oneop's; call the model and reset() it, "
                "or give it target='reference'"
            )
        if self._credit:
            self._credit.late_gaps.append(runner.gap)
        with self._crediting(runner):
            interpreter = runner.interpreter
        runner.history = None
        return interpreter

    def export(self, path: str | os.PathLike[str], *values: Any, **how: Any) -> None:
        """Golden vectors for these values, or for random ones. `how` is as for `oneop.testing.export`."""
        from oneop.testing.cases.exporting import export_run  # most tests export nothing

        harness.record_model()
        model = self._finished()
        how = {"rounding": model.rounding, "floats": model.floats, **how}
        export_run(model.content, path, *values, **how)

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts from the initial state."""
        return {**self.__dict__, "_runners": {}}

    @property
    def _credit(self) -> Credit | None:
        """The plugin's account of the running test, if this model follows the plugin's target."""
        return harness.credit if self._target is None else None

    def _runner(self) -> ModelRunner:
        harness.record_model()
        model, target = self._finished(), self.target
        key = target if isinstance(target, str) else id(target)
        if key not in self._runners or self._runners[key].model is not model:
            runner = runner_for(model, target)
            if model.aliases and not isinstance(runner, InterpreterRunner):
                self._refuse(f"{runner.name} cannot be asked to run in place, as a file does not say so")
            self._runners[key] = runner
        return self._runners[key]

    def _refuse(self, reason: str) -> NoReturn:
        """For what the target cannot do: a skip if the plugin chose it, and otherwise the user's mistake."""
        if self._credit:
            self._credit.give_up(reason)
        raise UsageError(reason)

    @contextmanager
    def _crediting(self, runner: ModelRunner) -> Iterator[None]:
        """Tells the plugin what the target did with the work inside, even if that ends in an error."""
        credit = harness.credit if self.target == harness.target else None
        try:
            yield
        except DeclinedError as error:
            if self._credit:
                self._credit.give_up(str(error))
            if credit:
                credit.record_gap(str(error))
            raise
        except BackendError as error:
            if self._credit and error.kind not in ("error", "exception"):  # no test expects a crash
                self._credit.fail(str(error))
            raise
        finally:
            if credit:
                credit.has_run = True
                credit.record_gap(runner.gap())


def _saved(
    runner: ModelRunner, earlier: "tuple[Run, ...] | None", inputs: Sequence[Array], outputs: Sequence[Array]
) -> "tuple[Run, ...] | None":
    """Hands a call to the plugin with the runs that made its state, if they are known. Gives the history."""
    from oneop.testing.cases.case import Case  # most tests save nothing
    from oneop.testing.tracing.runs import Run

    model, is_stateful = runner.model, has_state(runner.model.tables)
    if not harness.on_invoke or (is_stateful and earlier is None):
        return None
    runs = (*(earlier or ()), Run(tuple(inputs), tuple(outputs)))
    what = model.ops[0] if len(model.ops) == 1 else f"{len(model.ops)} operators"
    harness.on_invoke(Case(model.content, runs, model.rounding, f"{what} on {runner.name}"))
    return runs if is_stateful else ()

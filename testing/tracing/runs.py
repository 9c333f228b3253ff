"""The inputs that the bench runs a model on, and a run that keeps every tensor."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from oneop.interpreter.engine.schedule import Schedule
from oneop.interpreter.engine.task import Task
from oneop.interpreter.interpreter import BuiltTables, Interpreter, loaded_model
from oneop.kernels.machine.limits import Limits
from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.schema.errors import UsageError
from oneop.schema.spec import Spec
from oneop.schema.tables import OMITTED, Model
from oneop.schema.values import Array
from oneop.testing.models.endpoints import endpoints, fed_inputs, random_inputs
from oneop.testing.models.sources import Source
from oneop.testing.models.subgraphs import signature_content
from oneop.testing.values.results import Result

from .dataflow import Dataflow

Runs = int | Iterable[Sequence[Any]]  # a count, or the inputs of each run


class Run(NamedTuple):
    """One invoke, as stored codes."""

    inputs: tuple[Array, ...]
    outputs: tuple[Array, ...]


class Trace:
    """An interpreter whose tensors and plans can be read after each run. It runs one signature.

    `after` is called when each operator has run, and may change its outputs in place.
    """

    def __init__(
        self,
        model: Source | BuiltTables,
        target: str = "reference",
        rounding: RoundingChoice = "litert",
        signature: str | None = None,
        floats: str = "exact",
        after: Callable[[Task], object] | None = None,
        **options: Any,
    ) -> None:
        self._source = model if isinstance(model, BuiltTables) else signature_content(model, signature)
        self.rounding, self.floats = rounding, floats
        self._interpreter = Interpreter(
            model_content=self._source,
            target=target,
            rounding=rounding,
            floats=floats,
            experimental_preserve_all_tensors=True,
            **options,
        )
        self.graph = loaded_model(self._interpreter).main
        self.model = self.graph.context.model
        self.inputs = fed_inputs(self.model)
        self._states: dict[int, Array] = {}
        self._after = after
        self._watched: Schedule | None = None

    @cached_property
    def content(self) -> bytes:
        return self._source if isinstance(self._source, bytes) else self._source.model.to_bytes()

    @cached_property
    def dataflow(self) -> Dataflow:
        """From the first run on."""
        return Dataflow(self.graph)

    def input_runs(self, first: Sequence[Any], runs: Runs, seed: int) -> Iterator[tuple[Array, ...]]:
        return input_runs(self.model, first, runs, seed, self.graph.context.budget.limits.max_bytes)

    def run(self, inputs: Sequence[Array]) -> tuple[Array, ...]:
        for index, array in zip(self.inputs, inputs, strict=True):
            self.graph.resize(self.graph.slots[index], array.shape)
        self._interpreter.allocate_tensors()
        if self._after and self.graph.schedule is not self._watched:
            for task in self.graph.schedule.tasks:
                task.steps = [*task.steps, partial(self._after, task)]
            self.graph.schedule = self._watched = Schedule(self.graph.schedule.tasks)
        variables = {i: x for i, x in enumerate(self.graph.slots) if x.declared.is_variable}
        self._states = {index: np.array(slot.array) for index, slot in variables.items()}
        self._states |= dict(zip(self.inputs, inputs, strict=True))
        return self._interpreter.run(*inputs)

    def tensors(self, indices: Iterable[int]) -> tuple[Array, ...]:
        return tuple(np.array(self.graph.slots[index].array) for index in indices)

    def given(self, indices: Iterable[int]) -> tuple[Array, ...]:
        """As `tensors`, but with variables and inputs as they were before the run, which may change them."""
        return tuple(np.array(self._states.get(index, self.graph.slots[index].array)) for index in indices)

    def operands(self, task: Task) -> list[Array | None]:
        return [None if index == OMITTED else self.given([index])[0] for index in task.operator.inputs]


def input_runs(
    model: Model, first: Sequence[Any], runs: Runs, seed: int, max_bytes: int = Limits.max_bytes
) -> Iterator[tuple[Array, ...]]:
    """The inputs `first`, if there are any; then those that `runs` lists, or random ones up to its count."""
    specs = [spec for _, spec in endpoints(model)[0]]
    given = chain([first] if first else [], () if isinstance(runs, int) else runs)
    done = 0
    for values in given:
        if isinstance(values, np.ndarray) or len(values) != len(specs):
            raise UsageError(f"a run is a list with a value for each of {specs}; got {values!r:.80}")
        arrays = tuple(_encoded(specs[k], value, k) for k, value in enumerate(values))
        specs, done = [spec[array.shape] for spec, array in zip(specs, arrays, strict=True)], done + 1
        yield arrays
    if (runs if isinstance(runs, int) else done) < 1:
        raise UsageError(f"there must be at least one run; got {runs!r:.80}")
    rng = np.random.default_rng(seed)
    for _ in range(done, runs if isinstance(runs, int) else 0):
        yield tuple(random_inputs(specs, rng, max_bytes))


def _encoded(spec: Spec, value: Any, position: int) -> Array:
    return spec.encode(np.asarray(value) if isinstance(value, Result) else value, f"input {position}")

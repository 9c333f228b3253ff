"""One model on one target, with its state: on an interpreter of oneop's own, or on any other backend."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from oneop.interpreter.interpreter import BuiltTables, Interpreter, loaded_model
from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.kernels.registry import Key, kernels_of, target_names
from oneop.kernels.target import REFERENCE, resolve_target
from oneop.schema.enums import TensorType
from oneop.schema.errors import PrepareError, UsageError
from oneop.schema.process.forks import cached_property
from oneop.schema.reader import load
from oneop.schema.records import dataclass
from oneop.schema.spec import FREE, Spec
from oneop.schema.tables import Model
from oneop.schema.values import Array, blank
from oneop.testing.backends.backend import Backend, BackendError, DeclinedError

if TYPE_CHECKING:
    from oneop.testing.backends.choosing import Implementation
    from oneop.testing.tracing.runs import Run

_KEPT_BACKENDS = 8
_backends: list[tuple[object, Backend]] = []  # by what made them, as each may hold a process


@dataclass(frozen=True, kw_only=True, eq=False)
class FinishedModel:
    """A model that no longer changes, and how to run it."""

    tables: Model
    inputs: Mapping[str, Spec]
    outputs: Sequence[Spec]
    rounding: RoundingChoice
    floats: str
    aliases: Mapping[int, int] = field(default_factory=dict)

    @cached_property
    def content(self) -> bytes:
        """Its file. oneop's own targets do without it, which saves a quarter of a small test."""
        return self.tables.to_bytes()

    @cached_property
    def ops(self) -> list[Key]:
        """Of the main graph."""
        return [self.tables.op(operator) for operator in self.tables.subgraphs[0].operators]

    def with_fixed_inputs(self) -> "FinishedModel":
        """With no free dimensions, so that no refusal waits for a resize that might mend it."""
        tables = load(self.content)
        for index in tables.subgraphs[0].inputs:
            tables.subgraphs[0].tensors[index].shape_signature = []
        return replace(self, tables=tables)


class ModelRunner(ABC):
    name: str

    def __init__(self, model: FinishedModel) -> None:
        self.model = model
        self.history: tuple[Run, ...] | None = ()  # the runs that made its state; None if some are unknown

    @abstractmethod
    def run(self, inputs: Sequence[Array]) -> Sequence[Array]: ...

    @abstractmethod
    def prepare(self) -> None:
        """Raises `PrepareError` or `DeclinedError` if the target refuses the model. It leaves no state."""

    @abstractmethod
    def reset(self) -> None: ...

    @abstractmethod
    def _fallback(self) -> Sequence[int]:
        """The operators that something else ran in the target's place."""

    def gap(self) -> str:
        """What the target left to a fallback, if anything."""
        ops = dict.fromkeys(str(self.model.ops[index]) for index in sorted(self._fallback()))
        return f"{self.name} left {', '.join(ops)} to a fallback" if ops else ""


class InterpreterRunner(ModelRunner):
    def __init__(self, model: FinishedModel, target: str) -> None:
        super().__init__(model)
        self._target, self.name = resolve_target(target), resolve_target(target).name
        self._interpreter: Interpreter | None = None
        self._users_kernels: list[object] = []

    @property
    def interpreter(self) -> Interpreter:
        """It starts anew if a user's kernel for one of its operators has come or gone."""
        ops = dict.fromkeys(code.op for code in self.model.tables.operator_codes)
        kernels: list[object] = [k for op in ops for k in kernels_of(op) if not k.is_builtin]
        if self._interpreter is None or kernels != self._users_kernels:
            self._interpreter, self.history = None, ()
            self._interpreter, self._users_kernels = self._allocated(self.model), kernels
        return self._interpreter

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        loaded = loaded_model(self.interpreter)
        table = loaded.main.table
        return loaded.run(loaded.main, dict(zip(table.inputs, inputs, strict=True)), table.outputs)

    def prepare(self) -> None:
        self._allocated(self.model.with_fixed_inputs())

    def reset(self) -> None:
        if self._interpreter:
            self._interpreter.reset_state()

    def _allocated(self, model: FinishedModel) -> Interpreter:
        interpreter = Interpreter(
            model_content=BuiltTables(model.tables),
            target=self.name,
            rounding=model.rounding,
            floats=model.floats,
            aliases=model.aliases,
        )
        interpreter.allocate_tensors()
        return interpreter

    def _fallback(self) -> Sequence[int]:
        if self._target is REFERENCE:
            return []
        try:
            nodes = self._interpreter.nodes if self._interpreter else []
        except PrepareError:
            nodes = []
        if not nodes:  # it was refused, so all that is known is which operators the target has at all
            kernels = (kernels_of(op, self.name) for op in self.model.ops)
            return [k for k, each in enumerate(kernels) if all(x.target != self.name for x in each)]
        running = [node for node in nodes if not node.is_folded] or nodes
        return [node.index for node in running if node.target != self.name]


class BackendRunner(ModelRunner):
    def __init__(self, model: FinishedModel, backend: Backend) -> None:
        super().__init__(model)
        self._backend, self._session, self.name = backend, backend.open(model.content), backend.name

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        if self._backend.keeps_file_shapes and any(spec.signature is None for spec in self.model.outputs):
            raise DeclinedError(
                f"{self.name} trusts the shapes in the file, and this output's depends on values"
            )
        if any(x.type == TensorType.RESOURCE for x in (*self.model.inputs.values(), *self.model.outputs)):
            raise DeclinedError(f"a resource's handle cannot be passed to or from {self.name}")
        outputs = self._session(inputs)
        for position, (array, spec) in enumerate(zip(outputs, self.model.outputs, strict=True)):
            # A flat list of the right values would hide either fault.
            is_fixed = spec.signature is not None and FREE not in spec.signature
            if array.dtype != spec.dtype or (is_fixed and array.shape != spec.shape):
                got = f"{array.dtype}{list(array.shape)}"
                raise BackendError(
                    f"{self.name} gave {got} for output {position}, which is {spec!r}", kind="values"
                )
        return outputs

    def prepare(self) -> None:
        """Many kernels check types only when they run, so it runs once, on ones."""
        specs = self.model.inputs.values()
        ones = [blank(x.shape, x.dtype) if x.dtype.hasobject else np.ones(x.shape, x.dtype) for x in specs]
        self._backend.open(self.model.content)(ones)

    def reset(self) -> None:
        self._session.reset()

    def _fallback(self) -> Sequence[int]:
        return list(self._session.fallback)


def is_own_target(target: "Implementation") -> bool:
    """Whether an interpreter of oneop's runs it. A word that names no target at all is refused."""
    if isinstance(target, str) and (target in ("reference", "jit", "auto") or target in target_names()):
        resolve_target(target)
        return True
    from oneop.testing.backends.native import RUNTIMES  # most tests start no process

    if isinstance(target, str) and target not in RUNTIMES and not {*" ./", os.sep} & set(target):
        known = ", ".join([*sorted({"auto", *target_names()}), *RUNTIMES])
        raise UsageError(f"target is one of {known}, or a backend such as file.py:name; got {target!r}")
    return False


def backend_of(target: "Implementation", rounding: RoundingChoice = "litert") -> Backend:
    """Models share it, so that each does not start a process."""
    from oneop.testing.backends.choosing import backend_for
    from oneop.testing.backends.native import RUNTIMES, shared_backend

    if isinstance(target, str) and target in RUNTIMES:
        return shared_backend(target)
    key: Any = target, rounding
    for known, backend in _backends:
        if known == key:
            return backend
    _backends[:] = [(key, backend_for(target, rounding)), *_backends[: _KEPT_BACKENDS - 1]]
    return _backends[0][1]


def runner_for(model: FinishedModel, target: "Implementation") -> ModelRunner:
    if is_own_target(target):
        return InterpreterRunner(model, str(target))
    return BackendRunner(model, backend_of(target, model.rounding))

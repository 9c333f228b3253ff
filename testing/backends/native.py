"""LiteRT, its delegates and tflite-micro as backends, each in a process that is started again if it dies."""

import importlib.util
import itertools
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from oneop.schema.errors import UsageError
from oneop.schema.reader import load
from oneop.schema.values import Array
from oneop.testing.models.endpoints import fed_inputs
from oneop.testing.models.sources import has_state

from .backend import TIMEOUT, Backend, BackendError, DeclinedError, Session, with_log
from .refusals import known_crash, missing_type, with_advice
from .worker import Worker

RUNTIMES = ("litert", "litert-optimized", "xnnpack", "tflm")


@dataclass(frozen=True)
class Delegate:
    """A LiteRT external delegate: its shared library, and the options to create it with."""

    library: str | os.PathLike[str]
    options: Mapping[str, str] = field(default_factory=dict)


class _Worker(Worker):
    def __init__(self, name: str, setup: tuple[Any, ...]) -> None:
        super().__init__(name, "native_worker.py")
        self._setup = setup
        self.finished: list[int] = []  # sessions that it can forget

    def invoke(
        self, key: int, content: bytes | None, inputs: Mapping[int, Array], timeout: float
    ) -> tuple[str, Any]:
        finished, self.finished = self.finished, []
        stage, answer = self.ask((self._setup, key, content, inputs, finished), timeout)
        return stage, answer if stage in ("done", "load") else with_log(answer, self.said())


class NativeBackend(Backend):
    def __init__(self, runtime: str | Delegate, timeout: float = TIMEOUT) -> None:
        package = "tflite_micro" if runtime == "tflm" else "ai_edge_litert"
        self._setup: tuple[str, str | None, dict[str, str]]
        if isinstance(runtime, Delegate):
            library = os.fspath(runtime.library)
            library = os.path.abspath(library) if os.path.exists(library) else library
            self.name, self._setup = Path(library).name, ("litert", library, dict(runtime.options))
        else:
            self.name, self._setup = runtime, (runtime, None, {})
        if importlib.util.find_spec(package) is None:
            raise UsageError(f"running on {self.name} needs: pip install {package.replace('_', '-')}")
        self.timeout = timeout
        self._worker: _Worker | None = None
        self.lock = threading.Lock()

    def open(self, content: bytes) -> Session:
        return _Session(self, content)

    def worker(self) -> _Worker:
        if self._worker is None or not self._worker.stop.alive:
            self._worker = _Worker(self.name, self._setup)
        return self._worker

    def close(self) -> None:
        if self._worker:
            self._worker.stop()


class _Session:
    _keys = itertools.count()

    def __init__(self, backend: NativeBackend, content: bytes) -> None:
        self._backend, self._content, self._key = backend, content, next(self._keys)
        self._home: _Worker | None = None  # the worker that has the model open
        self._model = model = load(content)
        self._history: list[dict[int, Array]] | None = [] if has_state(model) else None
        fed = set(fed_inputs(model))
        self._positions = [k for k, index in enumerate(model.subgraphs[0].inputs) if index in fed]

    def __call__(self, inputs: Sequence[Array], _: Sequence[Array]) -> list[Array]:
        name = self._backend.name
        if reason := known_crash(name, self._model):
            raise DeclinedError(f"{name} does not take it: {reason}")
        try:
            return self._invoke(inputs)
        except DeclinedError:
            raise
        except BackendError as error:
            if reason := missing_type(name, self._model, str(error).removeprefix(f"{name} failed: ")):
                raise DeclinedError(f"{name} does not take it: {reason}") from None
            raise

    def _invoke(self, inputs: Sequence[Array]) -> list[Array]:
        name, fed = self._backend.name, dict(zip(self._positions, inputs, strict=True))
        with self._backend.lock:
            worker, timeout = self._backend.worker(), self._backend.timeout
            if self._home is not worker:  # a new process has to catch up with the model's state
                for earlier in self._history or ():
                    worker.invoke(self._key, self._content, earlier, timeout)
            content = None if self._home is worker else self._content
            stage, answer = worker.invoke(self._key, content, fed, timeout)
        if stage == "load":
            raise UsageError(f"cannot load {name}: {answer}")
        if stage == "open":
            raise DeclinedError(f"{name} does not take it: {with_advice(name, answer)}")
        self._home = worker
        if stage == "invoke":
            raise BackendError(f"{name} failed: {answer}")
        if self._history is not None:
            self._history.append({position: array.copy() for position, array in fed.items()})
        return list(answer)

    def __del__(self) -> None:
        if self._home:
            self._home.finished.append(self._key)


@cache
def shared_backend(runtime: str, process_id: int) -> NativeBackend:
    """One worker for all the models of a process."""
    return NativeBackend(runtime)

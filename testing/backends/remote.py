"""Runs a backend in a worker, where a crash or a hang is only a failure."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

from oneop.schema.reader import load
from oneop.schema.values import Array

from .backend import TIMEOUT, Answer, Backend, Invoke
from .user_code.fences import Fence, Prober
from .worker import Worker

_compiled: dict[int, Invoke] = {}  # in the worker


class RemoteBackend(Backend):
    """The worker's subject is the real backend. A user's object gets its inputs between `fences`."""

    def __init__(self, worker: Worker, timeout: float = TIMEOUT, fences: bool = False) -> None:
        self.probe = Prober(worker) if fences else None
        self.name, self.worker, self.timeout = worker.name, worker, timeout
        self.finished: list[int] = []  # the models that the worker can forget

    def compile(self, content: bytes) -> Invoke:
        return _RemoteModel(self, content)

    def compile_only(self, content: bytes, inputs: Sequence[Array]) -> frozenset[int]:
        return self.worker.apply(_compile_only, content, inputs, timeout=self.timeout)

    def close(self) -> None:
        self.worker.stop()


class _RemoteModel:
    _keys = itertools.count()

    def __init__(self, backend: RemoteBackend, content: bytes) -> None:
        from oneop.testing.models.sources import has_state  # a worker starts much sooner without it

        self._backend, self._content, self._key = backend, content, next(self._keys)
        self._home: object = None  # the process that has compiled it
        model = load(content)
        self._has_state, self._slack = has_state(model), backend.term("overread_bytes", model, 0)
        self._history: list[Sequence[Array]] = []  # the inputs that made its state

    def __call__(self, inputs: Sequence[Array], _: Sequence[Array]) -> Answer:
        invoke, probe = partial(self._invoke, inputs), self._backend.probe
        if probe and not self._has_state:
            return probe(invoke, [f"input {k}" for k in range(len(inputs))], self._slack)
        # State moves on with each invoke, so the two ends take turns.
        answer = invoke(Fence(len(self._history) % 2 == 0, self._slack) if probe else None)
        if self._has_state:
            self._history.append([array.copy() for array in inputs])
        return answer

    def _invoke(self, inputs: Sequence[Array], fence: Fence | None) -> Answer:
        worker = self._backend.worker
        with worker.lock:
            if self._home is not (process := worker.process()):
                finished, self._backend.finished = self._backend.finished, []
                worker.apply(_compile, self._key, self._content, finished, timeout=self._backend.timeout)
                for earlier in self._history:  # a new process has to catch up
                    worker.apply(_invoke, self._key, earlier, None, timeout=self._backend.timeout)
                self._home = process
            return worker.apply(_invoke, self._key, inputs, fence, timeout=self._backend.timeout)

    def __del__(self) -> None:
        self._backend.finished.append(self._key)


def _compile(backend: Backend, key: int, content: bytes, finished: Sequence[int]) -> None:
    for old in finished:
        _compiled.pop(old, None)
    _compiled[key] = backend.compile(content)


def _compile_only(backend: Backend, content: bytes, inputs: Sequence[Array]) -> frozenset[int]:
    return backend.compile_only(content, inputs)


def _invoke(backend: Any, key: int, inputs: Sequence[Array], fence: Fence | None) -> Answer:
    backend.fence = fence
    return _compiled[key](inputs, ())

"""LiteRT, its delegates and tflite-micro as backends. They run in a worker, as they abort on some models."""

import importlib.util
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from oneop.schema.errors import UsageError
from oneop.schema.reader import load
from oneop.schema.values import Array
from oneop.testing.models.endpoints import fed_inputs

from .backend import TIMEOUT, Answer, BackendError, DeclinedError, Invoke, with_log
from .refusals import known_crash, missing_type, with_advice
from .remote import RemoteBackend
from .runtimes import FROM_RUNTIME, LiteRt, Micro
from .worker import Deferred, Worker

RUNTIMES = ("litert", "litert-optimized", "xnnpack", "tflm")


@dataclass(frozen=True)
class Delegate:
    """A LiteRT external delegate: its shared library, and the options to create it with."""

    library: str | os.PathLike[str]
    options: Mapping[str, str] = field(default_factory=dict)


class NativeBackend(RemoteBackend):
    def __init__(self, runtime: str | Delegate, timeout: float = TIMEOUT) -> None:
        if isinstance(runtime, Delegate):
            library = os.fspath(runtime.library)
            library = os.path.abspath(library) if os.path.exists(library) else library
            name = Path(library).name
            subject = Deferred(LiteRt, name, library, dict(runtime.options))
        else:
            name, subject = runtime, Deferred(Micro) if runtime == "tflm" else Deferred(LiteRt, runtime)
        package = "tflite_micro" if runtime == "tflm" else "ai_edge_litert"
        if importlib.util.find_spec(package) is None:
            raise UsageError(f"running on {name} needs: pip install {package.replace('_', '-')}")
        super().__init__(Worker(name, subject), timeout)

    def compile(self, content: bytes) -> Invoke:
        name, model = self.name, load(content)
        if reason := known_crash(name, model):
            raise DeclinedError(f"{name} does not take it: {reason}")
        remote, graph, fed = super().compile(content), model.subgraphs[0], fed_inputs(model)

        def invoke(inputs: Sequence[Array], _: Sequence[Array]) -> Answer:
            given = dict(zip(fed, inputs, strict=True))
            listed: list[Any] = [given.get(index) for index in graph.inputs]
            with self.worker.lock:
                try:
                    outputs, fallback = remote(listed, ())
                except BackendError as error:
                    if error.cause != FROM_RUNTIME:
                        raise
                    message = with_log(str(error), self.worker.process().stderr())
                    reason = (
                        message if isinstance(error, DeclinedError) else missing_type(name, model, message)
                    )
                    if reason:
                        raise DeclinedError(f"{name} does not take it: {with_advice(name, reason)}") from None
                    raise BackendError(f"{name} failed: {message}") from None
            # LiteRT numbers the operators that it adds, as when it inlines a composite, after the file's.
            return Answer(outputs, fallback.intersection(range(len(graph.operators))))

        return invoke


@cache
def shared_backend(runtime: str) -> NativeBackend:
    """One worker for all the models of a process."""
    return NativeBackend(runtime)

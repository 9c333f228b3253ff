"""A user's object with `compile(model: bytes)` as a backend."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from oneop.schema.reader import load
from oneop.schema.values import Array

from .backend import Answer, Backend, BackendError, Invoke
from .calling import as_arrays, call


class Compiler(Protocol):
    """Any runtime. `compile` gives `run(*inputs)`, which gives the outputs and keeps the model's state."""

    def compile(self, model: bytes, /) -> Callable[..., Any]: ...


class ObjectBackend(Backend):
    def __init__(self, compiler: Compiler, name: str) -> None:
        self.name, self._compiler = name, compiler

    def compile(self, content: bytes) -> Invoke:
        name, output_count = self.name, len(load(content).subgraphs[0].outputs)
        run = call(self._compiler.compile, name, content)
        if not callable(run):
            raise BackendError(f"{name}'s compile() returned {type(run).__name__}, and not a function to run")

        def invoke(inputs: Sequence[Array], _: Sequence[Array]) -> Answer:
            results = call(run, name, *map(np.array, inputs))  # copies, which it may overwrite
            results = [results] if hasattr(results, "__array__") else results
            if not isinstance(results, list | tuple):
                raise BackendError(f"{name} returned {type(results).__name__}, and not a list of arrays")
            if len(results) != output_count:
                raise BackendError(f"{name} returned {len(results)} arrays for {output_count} outputs")
            return Answer(as_arrays(results, name))

        return invoke


def adapted(code: Any, name: str) -> ObjectBackend | Callable[..., Any]:
    """What a user gave: an object that compiles models, or else a kernel."""
    if hasattr(code, "compile"):
        return ObjectBackend(code() if isinstance(code, type) else code, name)
    if not callable(code):
        raise TypeError(f"it is neither a function nor an object with compile(); got {code!r:.80}")
    kernel: Callable[..., Any] = code
    return kernel


def is_backend(subject: object) -> bool:
    return isinstance(subject, Backend)


def imported(path: str, name: str) -> Any:
    """A name from a Python file, which may import its neighbours."""
    sys.path.insert(0, str(Path(path).parent))
    spec = importlib.util.spec_from_file_location(Path(path).stem, path)
    assert spec and spec.loader  # noqa: PT018
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, name)

"""Users' Python code: an object with `compile(model: bytes)` as a backend, and `isolated`."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol, TypeVar, cast

from oneop.schema.errors import UsageError
from oneop.schema.reader import load
from oneop.schema.values import Array
from oneop.testing.backends.backend import Answer, Backend, BackendError, Invoke

from .calling import as_arrays, call
from .fences import Fence, copy_of

Code = TypeVar("Code")


class Compiler(Protocol):
    """Any runtime. `compile` gives `run(*inputs)`, which gives the outputs and keeps the model's state."""

    def compile(self, model: bytes, /) -> Callable[..., Any]: ...


@dataclass(frozen=True)
class Isolated:
    code: Any

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        result = self.code(*arguments, **keywords)
        return Isolated(result) if isinstance(self.code, type) else result

    def compile(self, model: bytes) -> Any:
        return self.code.compile(model)

    def __repr__(self) -> str:
        return f"isolated({name_of(self.code)})"


def isolated(function: Code) -> Code:
    """Marks a function, or an object with `compile`, to be run in a worker process.

    There a crash or a hang is only a failure. The worker gets a copy, with the globals that it uses.
    """
    if not (callable(function) or hasattr(function, "compile")):
        raise UsageError(f"isolated() takes a function, or an object with compile(); got {function!r:.80}")
    return function if isinstance(function, Isolated) else cast(Code, Isolated(function))


class ObjectBackend(Backend):
    def __init__(self, compiler: Compiler, name: str) -> None:
        self.name, self._compiler = name, compiler
        self.fence: Fence | None = None  # for the inputs of the next invoke, in a worker

    def compile(self, content: bytes) -> Invoke:
        name, output_count = self.name, len(load(content).subgraphs[0].outputs)
        run = call(self._compiler.compile, name, content)
        if not callable(run):
            raise BackendError(f"{name}'s compile() returned {type(run).__name__}, and not a function to run")

        def invoke(inputs: Sequence[Array], _: Sequence[Array]) -> Answer:
            # A runtime may use its inputs' memory again, as tflite-micro does.
            results = call(run, name, *(copy_of(f"input {k}", x, self.fence) for k, x in enumerate(inputs)))
            results = [results] if hasattr(results, "__array__") else results
            if not isinstance(results, list | tuple):
                raise BackendError(f"{name} returned {type(results).__name__}, and not a list of arrays")
            if len(results) != output_count:
                raise BackendError(f"{name} returned {len(results)} arrays for {output_count} outputs")
            return Answer(as_arrays(results, name))

        return invoke

    def compile_only(self, content: bytes, inputs: Sequence[Array]) -> frozenset[int]:
        call(self._compiler.compile, self.name, content)
        return frozenset()


def adapted(code: Any, name: str) -> ObjectBackend | Callable[..., Any]:
    """What a user gave: an object that compiles models, or else a kernel."""
    code = code.code if isinstance(code, Isolated) else code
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


def name_of(code: object) -> str:
    code = unwrapped(code)
    name = None if isinstance(code, ModuleType) else getattr(code, "name", None)
    return name if isinstance(name, str) else getattr(code, "__name__", type(code).__name__)


def unwrapped(code: object) -> object:
    while isinstance(code, partial | Isolated):
        code = code.func if isinstance(code, partial) else code.code
    return code

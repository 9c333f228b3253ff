"""LiteRT, its delegates and tflite-micro as backends. They run in a worker, as they abort on some models."""

import importlib.util
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from oneop.schema.enums import TensorType
from oneop.schema.errors import UsageError
from oneop.schema.reader import load
from oneop.schema.tables import OMITTED

from .backend import TIMEOUT, Answer, Backend, BackendError, DeclinedError, Invoke, LoadError, with_log
from .refusals import delegate_broke_its_claim, known_crash, missing_type, with_advice
from .remote import RemoteBackend
from .worker import DeferredCall, Worker, own_stderr

RUNTIMES = ("litert", "litert-optimized", "xnnpack", "tflm")
FALLBACKS = {"xnnpack": "litert-optimized"}  # what runs the operators that a default delegate leaves
RESOLVERS = {"litert-optimized": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "xnnpack": "AUTO"}
_WRAPPER_REFUSAL = "its Python wrapper cannot pass a tensor: "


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
            subject = DeferredCall(_LiteRt, name, library, dict(runtime.options))
        else:
            name, subject = (
                runtime,
                DeferredCall(_Micro) if runtime == "tflm" else DeferredCall(_LiteRt, runtime),
            )
        package = "tflite_micro" if runtime == "tflm" else "ai_edge_litert"
        if importlib.util.find_spec(package) is None:
            raise UsageError(f"running on {name} needs: pip install {package.replace('_', '-')}")
        super().__init__(Worker(name, subject), timeout)
        self.keeps_file_shapes = runtime == "tflm"


@cache
def shared_backend(runtime: str) -> NativeBackend:
    """One worker for all the models of a process."""
    return NativeBackend(runtime)


class _LoadedModel:
    """One model in a runtime's worker. It turns what the runtime raises into a refusal or a failure."""

    def __init__(self, name: str, content: bytes) -> None:
        self.name, self.model = name, load(content)
        self.graph = graph = self.model.subgraphs[0]
        # Some files list constants among the inputs.
        self.fed = [
            k for k, index in enumerate(graph.inputs) if self.model.data(graph.tensors[index]) is None
        ]
        if reason := known_crash(name, self.model):
            raise LoadError(f"{name} does not take it: {reason}")
        # LiteRT's wrapper reads a handle as strings, which now and then crashes.
        if any(graph.tensors[index].type == TensorType.RESOURCE for index in (*graph.inputs, *graph.outputs)):
            raise DeclinedError(f"{name} does not take it: {_WRAPPER_REFUSAL}it is a resource's handle")

    @contextmanager
    def step(self, error_type: type[BackendError], prefix: str = "") -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever the runtime raises is its answer
            message = with_log(prefix + " ".join(str(error).split()), own_stderr())
            if error_type is LoadError and delegate_broke_its_claim(self.model, message):
                raise BackendError(f"{self.name} claimed it, and then failed: {message}") from None
            if error_type is BackendError:
                if not (reason := missing_type(self.name, self.model, message)):
                    raise BackendError(f"{self.name} failed: {message}") from None
                error_type, message = DeclinedError, reason
            raise error_type(f"{self.name} does not take it: {with_advice(self.name, message)}") from None


class _LiteRt(Backend):
    def __init__(
        self, name: str, library: str | None = None, options: Mapping[str, str] | None = None
    ) -> None:
        from ai_edge_litert import interpreter

        self.name, self._api = name, interpreter
        self._resolver = interpreter.OpResolverType[RESOLVERS.get(name, "BUILTIN_REF")]
        self._library, self._options = library, options
        self._has_delegate = bool(self._new_delegates()) or name == "xnnpack"

    def _new_delegates(self) -> list[Any]:
        return [self._api.load_delegate(self._library, self._options)] if self._library else []

    def compile_only(self, content: bytes, inputs: Sequence[Any]) -> frozenset[int]:
        return self.compile(content, runs=False)(inputs, ()).fallback

    def compile(self, content: bytes, runs: bool = True) -> Invoke:
        loaded, registerers = _LoadedModel(self.name, content), []
        if b"odml." in content:  # LiteRT keeps these operators in a module of their own
            from ai_edge_litert.pywrap_genai_ops import GenAIOpsRegisterer

            registerers.append(GenAIOpsRegisterer)
        with loaded.step(LoadError):
            interpreter = self._api.InterpreterWithCustomOps(
                custom_op_registerers=registerers,
                model_content=content,
                experimental_delegates=self._new_delegates(),
                experimental_op_resolver_type=self._resolver,
            )
        indices = [loaded.graph.inputs[position] for position in loaded.fed]
        shapes, fallback = None, frozenset[int]()  # as last allocated

        def invoke(inputs: Sequence[Any], _: Sequence[Any]) -> Answer:
            nonlocal shapes, fallback
            if shapes != [array.shape for array in inputs]:
                shapes = None
                with loaded.step(LoadError):
                    for index, array in zip(indices, inputs, strict=True):
                        if array.shape != tuple(interpreter._interpreter.TensorSize(index, 0)):
                            interpreter.resize_tensor_input(index, array.shape)
                    interpreter.allocate_tensors()
                if self._has_delegate:
                    with loaded.step(DeclinedError):
                        fallback = _undelegated(interpreter._interpreter, len(loaded.graph.operators))
                shapes = [array.shape for array in inputs]
            if not runs:
                return Answer([], fallback)
            with loaded.step(DeclinedError, _WRAPPER_REFUSAL):
                for index, array in zip(indices, inputs, strict=True):
                    interpreter.set_tensor(index, _for_litert(array))
            with loaded.step(BackendError):
                interpreter.invoke()
            with loaded.step(DeclinedError, _WRAPPER_REFUSAL):
                return Answer([_output(interpreter, x) for x in interpreter.get_output_details()], fallback)

        return invoke


def _for_litert(array: Any) -> Any:
    """The wrapper takes a scalar string as the array's raw bytes, which for an object are its address."""
    if array.ndim or not array.dtype.hasobject:
        return array
    if not array.item():
        raise ValueError("an empty scalar string")
    return np.array(array.item())


def _output(interpreter: Any, detail: Mapping[str, Any]) -> Any:
    if 0 in detail["shape"]:  # it may have no memory, which the wrapper refuses
        return np.empty(detail["shape"], object if detail["dtype"] is np.bytes_ else detail["dtype"])
    array = interpreter.get_tensor(detail["index"])
    return np.asarray(array, object if isinstance(array, bytes) else None)


def _undelegated(graph: Any, operator_count: int) -> frozenset[int]:
    """The nodes that LiteRT's own kernels run. A delegate has all between its node's inputs and outputs."""
    nodes = range(graph.NumNodes())
    delegates = [node for node in nodes if graph.NodeName(node) == "DELEGATE"]
    if not delegates:
        raise ValueError("it left every operator to LiteRT's own kernels")
    left, writers = set(nodes).difference(delegates), dict[int, list[int]]()
    for node in left:
        for tensor in graph.NodeOutputs(node):
            writers.setdefault(tensor, []).append(node)
    for delegate in delegates:
        edge, pending = {OMITTED, *graph.NodeInputs(delegate)}, list(graph.NodeOutputs(delegate))
        while pending:
            tensor = pending.pop()
            for node in () if tensor in edge else left.intersection(writers.get(tensor, ())):
                left.remove(node)
                pending += list(graph.NodeInputs(node))
    return frozenset(node for node in left if node < operator_count)  # it adds nodes to inline a composite


class _Micro(Backend):
    name = "tflm"

    def __init__(self) -> None:
        from tflite_micro.python.tflite_micro import runtime

        self._api = runtime

    def compile_only(self, content: bytes, inputs: Sequence[Any]) -> frozenset[int]:
        self.compile(content)
        return frozenset()

    def compile(self, content: bytes) -> Invoke:
        loaded = _LoadedModel(self.name, content)
        sizes = (math.prod(tensor.shape) for graph in loaded.model.subgraphs for tensor in graph.tensors)
        arena = (1 << 20) + 16 * sum(size + 64 for size in sizes)
        with loaded.step(LoadError):
            interpreter = self._api.Interpreter.from_bytes(content, arena_size=min(arena, 1 << 30))

        def invoke(inputs: Sequence[Any], _: Sequence[Any]) -> Answer:
            with loaded.step(DeclinedError, _WRAPPER_REFUSAL):
                for position, array in zip(loaded.fed, inputs, strict=True):
                    interpreter.set_input(array, position)
            with loaded.step(BackendError):
                interpreter.invoke()
            with loaded.step(DeclinedError, _WRAPPER_REFUSAL):
                return Answer([np.array(interpreter.get_output(k)) for k in range(len(loaded.graph.outputs))])

        return invoke

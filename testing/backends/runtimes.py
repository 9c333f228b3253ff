"""The calls into LiteRT's and tflite-micro's Python wrappers. Only a worker makes them.

An invoke takes an array for each input that the file lists, with None for a constant.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .backend import Answer, Backend, BackendError, DeclinedError, Invoke

FROM_RUNTIME = "runtime"  # the cause of an error that still needs the runtime's name and its log
_RESOLVERS = {"litert-optimized": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "xnnpack": "AUTO"}
_WRAPPER = "its Python wrapper cannot pass a tensor: "


class LiteRt(Backend):
    def __init__(
        self, name: str, library: str | None = None, options: Mapping[str, str] | None = None
    ) -> None:
        from ai_edge_litert import interpreter

        self.name, self._api = name, interpreter
        self._new_delegates = lambda: [interpreter.load_delegate(library, options)] if library else []
        self._has_delegate = bool(self._new_delegates()) or name == "xnnpack"

    def compile(self, content: bytes) -> Invoke:
        registerers = []
        if b"odml." in content:  # LiteRT keeps these operators in a module of their own
            from ai_edge_litert.pywrap_genai_ops import GenAIOpsRegisterer

            registerers.append(GenAIOpsRegisterer)
        with _reported_as(DeclinedError):
            interpreter = self._api.InterpreterWithCustomOps(
                custom_op_registerers=registerers,
                model_content=content,
                experimental_delegates=self._new_delegates(),
                experimental_op_resolver_type=self._api.OpResolverType[
                    _RESOLVERS.get(self.name, "BUILTIN_REF")
                ],
            )
        fallback: frozenset[int] | None = None  # until it has allocated

        def invoke(inputs: Sequence[Any], _: Sequence[Any]) -> Answer:
            nonlocal fallback
            with _reported_as(DeclinedError, _WRAPPER):
                fed = [
                    (x, a)
                    for x, a in zip(interpreter.get_input_details(), inputs, strict=True)
                    if a is not None
                ]
            resized = [(x["index"], array.shape) for x, array in fed if tuple(x["shape"]) != array.shape]
            if resized or fallback is None:
                # A refusal of the first shapes declines the model. Later ones are failures, as it took it.
                with _reported_as(DeclinedError if fallback is None else BackendError):
                    for index, shape in resized:
                        interpreter.resize_tensor_input(index, shape)
                    interpreter.allocate_tensors()
                fallback = _undelegated(interpreter._interpreter) if self._has_delegate else frozenset()
            with _reported_as(DeclinedError, _WRAPPER):
                for detail, array in fed:
                    interpreter.set_tensor(detail["index"], _for_litert(array))
            with _reported_as(BackendError):
                interpreter.invoke()
            with _reported_as(DeclinedError, _WRAPPER):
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


def _undelegated(graph: Any) -> frozenset[int]:
    """The nodes that LiteRT's own kernels run. A delegate has all between its node's inputs and outputs."""
    nodes = range(graph.NumNodes())
    delegates = [node for node in nodes if graph.NodeName(node) == "DELEGATE"]
    if not delegates:
        raise DeclinedError("it left every operator to LiteRT's own kernels", cause=FROM_RUNTIME)
    left, writers = set(nodes).difference(delegates), dict[int, list[int]]()
    for node in left:
        for tensor in graph.NodeOutputs(node):
            writers.setdefault(tensor, []).append(node)
    for delegate in delegates:
        edge, pending = set(graph.NodeInputs(delegate)), list(graph.NodeOutputs(delegate))
        while pending:
            tensor = pending.pop()
            for node in () if tensor in edge else left.intersection(writers.get(tensor, ())):
                left.remove(node)
                pending += list(graph.NodeInputs(node))
    return frozenset(left)


class Micro(Backend):
    name = "tflm"

    def __init__(self) -> None:
        from tflite_micro.python.tflite_micro import runtime

        self._api = runtime

    def compile(self, content: bytes) -> Invoke:
        with _reported_as(DeclinedError):
            graphs = self._api.convert_bytearray_to_object(content).subgraphs
            shapes = [x.shape for graph in graphs for x in graph.tensors if x.shape is not None]
            arena = (1 << 20) + 16 * sum(int(np.prod(shape, dtype=np.int64)) + 64 for shape in shapes)
            interpreter = self._api.Interpreter.from_bytes(content, arena_size=min(arena, 1 << 30))

        def invoke(inputs: Sequence[Any], _: Sequence[Any]) -> Answer:
            with _reported_as(DeclinedError, _WRAPPER):
                for position, array in enumerate(inputs):
                    if array is not None:
                        interpreter.set_input(array, position)
            with _reported_as(BackendError):
                interpreter.invoke()
            with _reported_as(DeclinedError, _WRAPPER):
                return Answer([np.array(interpreter.get_output(k)) for k in range(len(graphs[0].outputs))])

        return invoke


@contextmanager
def _reported_as(error_type: type[BackendError], prefix: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever the runtime raises is its answer
        raise error_type(prefix + " ".join(str(error).split()), cause=FROM_RUNTIME) from None

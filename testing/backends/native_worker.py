"""The process in which LiteRT and tflite-micro run, as they abort on models that they dislike.

It is started as a script and imports nothing of oneop. It answers requests from its parent, over
its standard streams, until they close.
"""

import os
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

Invoke = Callable[[dict[int, Any]], list[Any]]  # takes the inputs by position
_RESOLVERS = {"litert-optimized": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "xnnpack": "AUTO"}


def _open_litert(content: bytes, runtime: str, delegates: list[Any]) -> Invoke:
    from ai_edge_litert.interpreter import InterpreterWithCustomOps, OpResolverType

    registerers = []
    if b"odml." in content:  # LiteRT keeps these operators in a module of their own
        from ai_edge_litert.pywrap_genai_ops import GenAIOpsRegisterer

        registerers.append(GenAIOpsRegisterer)
    interpreter = InterpreterWithCustomOps(
        custom_op_registerers=registerers,
        model_content=content,
        experimental_delegates=delegates,
        experimental_op_resolver_type=OpResolverType[_RESOLVERS.get(runtime, "BUILTIN_REF")],
    )
    if delegates and all(op["op_name"] != "DELEGATE" for op in interpreter._get_ops_details()):
        raise ValueError("it left every operator to LiteRT's own kernels")
    interpreter.allocate_tensors()

    def invoke(inputs: dict[int, Any]) -> list[Any]:
        listed = interpreter.get_input_details()
        details = [(listed[position], array) for position, array in inputs.items()]
        if any(tuple(detail["shape"]) != array.shape for detail, array in details):
            for detail, array in details:
                interpreter.resize_tensor_input(detail["index"], array.shape)
            interpreter.allocate_tensors()
        for detail, array in details:
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        outputs = [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]
        return [np.asarray(x, object if isinstance(x, bytes) else None) for x in outputs]

    return invoke


def _open_tflm(content: bytes) -> Invoke:
    from tflite_micro.python.tflite_micro import runtime

    graphs = runtime.convert_bytearray_to_object(content).subgraphs
    shapes = [tensor.shape for graph in graphs for tensor in graph.tensors if tensor.shape is not None]
    arena = (1 << 20) + 16 * sum(int(np.prod(shape, dtype=np.int64)) + 64 for shape in shapes)
    interpreter = runtime.Interpreter.from_bytes(content, arena_size=min(arena, 1 << 30))

    def invoke(inputs: dict[int, Any]) -> list[Any]:
        for position, array in inputs.items():
            interpreter.set_input(array, position)
        interpreter.invoke()
        return [np.array(interpreter.get_output(position)) for position in range(len(graphs[0].outputs))]

    return invoke


def _delegates(library: str | None, options: dict[str, str]) -> list[Any]:
    if library is None:
        return []
    from ai_edge_litert.interpreter import load_delegate

    return [load_delegate(library, options)]


def _serve() -> None:
    requests, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a runtime prints must not get into the replies
    sessions: dict[int, Invoke] = {}
    while requests.peek(1):
        (runtime, library, options), key, content, inputs, finished = pickle.load(requests)
        for old in finished:
            sessions.pop(old, None)
        stage = "load"
        try:
            if key not in sessions:
                delegates = _delegates(library, options)
                stage = "open"
                is_micro = runtime == "tflm"
                sessions[key] = _open_tflm(content) if is_micro else _open_litert(content, runtime, delegates)
            stage = "invoke"
            reply: tuple[str, Any] = "done", sessions[key](inputs)
        except Exception as error:  # whatever the runtime raises is its answer
            reply = "load" if isinstance(error, ImportError) else stage, " ".join(str(error).split())
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    _serve()

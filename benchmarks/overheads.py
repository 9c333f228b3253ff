"""What oneop costs besides an invoke: building a model, memory, and growth with size.

python benchmarks/overheads.py [MODEL...]
"""

import os
import sys
import tracemalloc
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # read once, when NumPy loads

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter as LiteRT
from ai_edge_litert.interpreter import OpResolverType

from oneop import GraphBuilder, Interpreter, SingleOpModel, f32
from oneop.testing.timing.calls import latencies

SHAPE, A, B = [1, 2, 2, 1], [-0.2, 0.2, -1.2, 0.8], [0.5, 0.2, -1.5, 0.5]


def with_oneop():
    return SingleOpModel("DIV", f32[SHAPE], f32[SHAPE])(A, B)


def by_hand():
    operator = schema.OperatorT(inputs=[0, 1], outputs=[2], builtinOptions=schema.DivOptionsT())
    operator.builtinOptionsType = schema.BuiltinOptions.DivOptions
    tensors = [schema.TensorT(shape=SHAPE, name=name) for name in "abc"]
    graph = schema.SubGraphT(tensors=tensors, inputs=[0, 1], outputs=[2], operators=[operator])
    code = schema.OperatorCodeT(schema.BuiltinOperator.DIV, builtinCode=schema.BuiltinOperator.DIV)
    builder = flatbuffers.Builder()
    builder.Finish(schema.ModelT(3, [code], [graph], buffers=[schema.BufferT()]).Pack(builder), b"TFL3")
    interpreter = LiteRT(
        None, bytes(builder.Output()), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    for detail, values in zip(interpreter.get_input_details(), (A, B), strict=True):
        interpreter.set_tensor(detail["index"], np.array(values, np.float32).reshape(SHAPE))
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def tower(blocks, batch):
    graph, weights = (
        GraphBuilder(),
        np.random.default_rng(0).normal(0, 0.1, (16, 3, 3, 16)).astype(np.float32),
    )
    x = graph.input("x", f32[batch, 16, 16, 16])
    for _ in range(blocks):
        x = graph.op("TANH", graph.op("ADD", x, graph.op("CONV_2D", x, weights)))
    graph.output(x)
    return graph.to_bytes()


def costs(content, target):
    """Seconds to allocate, seconds to invoke, and bytes."""

    def allocated():
        interpreter = Interpreter(model_content=content, target=target)
        interpreter.allocate_tensors()
        return interpreter

    times = latencies([allocated, allocated().invoke])
    tracemalloc.start()
    allocated().invoke()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([*times, peak])


def main():
    ours, theirs = latencies([with_oneop, by_hand])
    print(f"A DIV built and run: {ours * 1e6:.0f} µs, {ours / theirs:.2f} times LiteRT's by hand\n")
    print("| Target | Ten times the | Allocation | Invoke | Memory |\n|---|---|--:|--:|--:|")
    for target in ("reference", "jit"):
        base = costs(tower(30, 4), target)
        for label, content in (("operators", tower(300, 4)), ("batch", tower(30, 40))):
            print(f"| {target} | {label} |", *(f"{ratio:.1f}x |" for ratio in costs(content, target) / base))
    print("\n| Model | Arena over live bytes |\n|---|--:|")
    for path in map(Path, sys.argv[1:]):
        interpreter = Interpreter(path, target="jit")
        print(f"| {path.stem} | {interpreter.arena_bytes / interpreter.peak_live_bytes:.2f} |", flush=True)


if __name__ == "__main__":
    main()

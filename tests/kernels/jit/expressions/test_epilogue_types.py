"""Every kind of head, with an epilogue that changes the type of what it stores."""

import numpy as np
import pytest

from oneop import GraphBuilder, Interpreter, boolean, f32, i8, i16, i64

RNG = np.random.default_rng(0)
HEADS = {
    "FULLY_CONNECTED": ([RNG.normal(size=(9, 8))], {}),
    "CONV_2D": ([RNG.normal(size=(9, 3, 3, 8))], {}),
    "DEPTHWISE_CONV_2D": ([RNG.normal(size=(1, 3, 3, 8))], {}),
    "BATCH_MATMUL": ([RNG.normal(size=(1, 5, 8, 7))], {}),
    "MAX_POOL_2D": ([], {"filter": 2}),
    "RESIZE_BILINEAR": ([[7, 9]], {}),
    "MEAN": ([[3]], {}),
    "REDUCE_MAX": ([[1]], {}),
}
TAILS = {
    "comparison": lambda graph, y: graph.op("LESS", y, 0.5),
    "to bool": lambda graph, y: graph.op("CAST", graph.op("RELU", y), output=boolean),
    "to int64": lambda graph, y: graph.op("CAST", y, output=i64),
    "to int16": lambda graph, y: graph.op("QUANTIZE", y, output=i16.range(-9, 9)),
    "to int8": lambda graph, y: graph.op("QUANTIZE", y, output=i8.range(-9, 9)),
}


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("head", HEADS)
def test_it_has_the_reference_bits(head, tail):
    graph, (constants, options) = GraphBuilder(), HEADS[head]
    y = graph.op(head, graph.input("x", f32[1, 5, 6, 8]), *constants, **options)
    graph.output(TAILS[tail](graph, y))
    jit, reference = (Interpreter(model_content=graph.to_bytes(), target=t) for t in ("jit", "reference"))
    x = np.random.default_rng(1).normal(size=(1, 5, 6, 8)).astype(np.float32)
    np.testing.assert_array_equal(jit.run(x), reference.run(x), strict=True)

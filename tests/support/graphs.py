"""Small whole models for the tests of files and commands."""

import numpy as np

from oneop import GraphBuilder, f32, i8, i32


def classifier():
    """An int8 network: convolution, pool, reshape, fully connected, softmax."""
    rng, graph = np.random.default_rng(0), GraphBuilder()
    x = graph.input("image", i8.quantized(1 / 128)[1, 4, 4, 3])
    weights, bias = i8.symmetric(rng.normal(size=(4, 3, 3, 3)), axis=0), i32.constant([0.1, 0.2, 0.3, 0.4])
    x = graph.op("CONV_2D", x, weights, bias, output=i8.range(-8, 8), activation="RELU")
    x = graph.op("RESHAPE", graph.op("MAX_POOL_2D", x, filter=2, stride=2), [-1, 16])
    x = graph.op("FULLY_CONNECTED", x, i8.symmetric(rng.normal(size=(3, 16))), output=i8.range(-32, 32))
    graph.output(graph.op("SOFTMAX", x, name="scores"))
    graph.signature()
    return graph


def identity(*specs, names="xyz"):
    """Gives each input back, so that a test sees what the model was fed."""
    graph = GraphBuilder()
    for name, spec in zip(names, specs, strict=False):
        graph.output(graph.input(name, spec))
    return graph


def with_idle_reshape():
    graph = GraphBuilder()
    x = graph.op("RESHAPE", graph.input("x", f32[2, 3]), [2, 3])
    graph.output(graph.op("ADD", x, graph.op("MUL", np.float32([1, 2, 3]), np.float32(2)), name="y"))
    return graph

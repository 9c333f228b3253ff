"""Models and implementations for the tests of the bench."""

import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest

import oneop
from oneop import GraphBuilder, SingleOpModel, f32, i8, i32


def needs(runtime):
    package = "tflite_micro" if runtime == "tflm" else "ai_edge_litert"
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"{package} is not installed")


def weights(*shape):
    codes = np.random.default_rng(1).integers(-3, 4, shape, np.int8)
    return i8.quantized(np.linspace(0.11, 0.23, shape[0])).constant(codes)


def convolution(**how):
    x, bias = i8.quantized(0.5, 7)[1, 6, 5, 2], i32.constant([3, -40, 0])
    options = {"stride": (2, 1), "dilation": (1, 2), "activation": "RELU", "output": i8.quantized(0.7, -20)}
    return SingleOpModel("CONV_2D", x, weights(3, 3, 2, 2), bias, **options, **how)


def network(name="features"):
    """CONV_2D, ADD, RESHAPE, FULLY_CONNECTED. Both large multipliers make rounding rules differ often."""
    graph = GraphBuilder()
    x = graph.input("x", i8.quantized(0.5, 7)[1, 4, 4, 2])
    y = graph.op("CONV_2D", x, weights(4, 3, 3, 2), output=i8.quantized(0.7, -20), name=name)
    y = graph.op("ADD", y, y, output=i8.quantized(8.0), name="twice")
    y = graph.op("RESHAPE", y, [16, 4], name="rows")
    graph.output(graph.op("FULLY_CONNECTED", y, weights(8, 4), output=i8.quantized(4.1), name="scores"))
    return graph


def recurrent():
    """Each output is the input plus the output before it."""
    return SingleOpModel("RNN", f32[1, 1], [[1.0]], [[1.0]], [0.0], f32[1, 1].variable(), activation="NONE")


def command(folder, body):
    """A user's command. `body` sees `model`, `x` (int8 codes) and `out`, the path to write."""
    script = Path(folder, "device.py")
    script.write_text(
        f"import os, sys\nsys.path.insert(0, {str(Path(oneop.__file__).parents[1])!r})\n"
        "import numpy as np\nmodel, *inputs, out = sys.argv[1:]\nx = np.fromfile(inputs[0], np.int8)\n" + body
    )
    return [sys.executable, str(script)]

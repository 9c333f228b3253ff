import ctypes
import platform
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from small_graphs import graph_of

import oneop
from oneop import f32, i8
from oneop.schema.process.subnormals import SMALLEST_NORMAL

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="it sets the mode through their fenv_t"
)
TINY = 1e-40


def flush_to_zero():
    """As loading a library that was built with -Ofast does."""
    library, environment = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
    library.fegetenv(environment)
    environment[7] |= 0x8040  # MXCSR's FTZ and DAZ
    library.fesetenv(environment)


@contextmanager
def flushing():
    try:
        flush_to_zero()
        yield
        assert SMALLEST_NORMAL * 0.5 == 0  # the user's mode is back
    finally:
        ctypes.CDLL(None).fesetenv(ctypes.c_void_p(-1))


def results(target, x):
    """Through the builder, the file, prepare, folding, Python's numbers, the kernels and their threads."""

    def layers(g, x, y, codes):
        folded = g.op("MUL", f32.constant([TINY]), f32.constant([3.0]))
        dense = g.op("FULLY_CONNECTED", x, np.ones((256, 256), np.float32))
        return g.op("ADD", dense, folded), g.op("ADD", y, y), g.op("DEQUANTIZE", codes)

    model = oneop.load(graph_of(layers, x=f32[x.shape], y=f32[1], codes=i8.range(-TINY, TINY)[1]).to_bytes())
    interpreter = oneop.Interpreter(model, target=target, num_threads=2)
    first = interpreter.run(x, [TINY], np.int8([100]))
    interpreter.invoke()
    again = [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]
    return [*first, *again, interpreter.get_input_details()[2]["quantization_parameters"]["scales"]]


def test_results_do_not_depend_on_flush_to_zero(target):
    x = np.full((32, 256), TINY, np.float32)
    with flushing():
        flushed = results(target, x)
    assert all(array.all() for array in flushed)
    np.testing.assert_equal(flushed, results(target, x))


def test_a_kernel_may_turn_it_on_during_an_invoke(target):
    with oneop.temporary_kernels():
        is_armed = []
        oneop.custom_op("LOAD")(lambda x: (is_armed and flush_to_zero(), x)[1])
        graph = graph_of(lambda g, x: g.op("ADD", g.op("LOAD", x), x), x=f32[1])
        interpreter, x = oneop.Interpreter(graph.build(), target=target), np.float32([TINY])
        interpreter.allocate_tensors()
        is_armed.append(True)
        try:
            (y,) = interpreter.run(x)
        finally:
            ctypes.CDLL(None).fesetenv(ctypes.c_void_p(-1))
    assert y == 2 * x

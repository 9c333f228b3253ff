import gc
import weakref

import numpy as np
import pytest

from oneop import GraphBuilder, Interpreter, f32

SHAPE = 256, 256


def negation():
    graph = GraphBuilder()
    graph.output(graph.op("NEG", graph.input("x", f32[SHAPE])))
    graph.signature("serving_default")
    return Interpreter(model_content=graph.to_bytes())


def negated(interpreter, value):
    (output,) = interpreter.get_signature_runner()(x=np.full(SHAPE, value, np.float32)).values()
    return output


@pytest.mark.parametrize("hold", [np.asarray, lambda x: x[3:, 5], lambda x: x.T[1:], memoryview])
def test_no_later_run_overwrites_what_the_user_holds(hold):
    interpreter = negation()
    held = hold(negated(interpreter, 1))
    for value in (2, 3, 4):
        assert (negated(interpreter, value) == -value).all()
    assert (np.asarray(held) == -1).all()


def test_a_dropped_output_gives_its_memory_to_the_next():
    interpreter = negation()
    address = negated(interpreter, 1).ctypes.data
    other = np.empty(SHAPE, np.float32)
    assert negated(interpreter, 2).ctypes.data == address != other.ctypes.data


def test_an_output_outlives_its_interpreter():
    interpreter = negation()
    output, alive = negated(interpreter, 1), weakref.ref(interpreter)
    del interpreter
    gc.collect()
    assert alive() is None
    assert (output == -1).all()

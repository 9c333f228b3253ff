import os
import sys
import threading
from itertools import count

import numpy as np
import pytest

from oneop import GraphBuilder, Interpreter, f32, i8
from oneop.kernels.jit.runtime import program


def network(type, size):
    rng, graph = np.random.default_rng(0), GraphBuilder()

    def weights(*shape, axis=0):
        values = rng.normal(0, 0.1, shape)
        return f32.constant(values) if type is f32 else i8.symmetric(values, axis)

    t = f32 if type is f32 else i8.range(-2, 2)
    spec = t[2, size, size, 16]
    x = graph.op("CONV_2D", graph.input("x", spec), weights(40, 3, 3, 16), activation="RELU", output=t)
    y = graph.op("DEPTHWISE_CONV_2D", x, weights(1, 3, 3, 40, axis=3), output=t)
    y = graph.op("MAX_POOL_2D", graph.op("ADD", x, y, output=t), filter=2, stride=2)
    graph.output(graph.op("CONV_2D", graph.op("TRANSPOSE", y, [0, 2, 1, 3]), weights(33, 1, 1, 40), output=t))
    return graph.to_bytes(), spec.encode(rng.normal(size=spec.shape))


@pytest.mark.parametrize("type", [f32, i8], ids=str)
@pytest.mark.parametrize("threads", [2, 3])
def test_threads_never_change_a_result(type, threads, monkeypatch):
    monkeypatch.setattr(program, "cores", lambda: 3)
    monkeypatch.setattr(program, "_WAKING_COST", 0)
    content, x = network(type, 45)
    alone, shared = (Interpreter(model_content=content, target="jit", num_threads=n) for n in (1, threads))
    for shift in range(30):
        rolled = np.roll(x, shift)
        np.testing.assert_array_equal(shared.run(rolled)[0], alone.run(rolled)[0])
    assert any(thread.name.startswith("oneop") for thread in threading.enumerate())


def test_a_small_model_wakes_no_thread(monkeypatch):
    monkeypatch.setattr(program, "Team", lambda *_: pytest.fail("a helper was asked for"))
    content, x = network(i8, 4)
    assert Interpreter(model_content=content, target="jit", num_threads=4).run(x)[0].shape == (2, 2, 2, 33)


def test_a_static_graph_is_one_native_call():
    content, x = network(i8, 4)
    interpreter = Interpreter(model_content=content, target="jit")
    interpreter.run(x)
    assert {node.target for node in interpreter.nodes} == {"jit"}
    assert len(interpreter._main.schedule.steps) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_process_has_no_need_of_its_parents_threads(monkeypatch):
    monkeypatch.setattr(program, "_WAKING_COST", 0)
    content, x = network(f32, 45)
    interpreter = Interpreter(model_content=content, target="jit", num_threads=2)
    (expected,) = interpreter.run(x)
    if (child := os.fork()) == 0:
        try:
            os._exit(int(not np.array_equal(interpreter.run(x)[0], expected)))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_ctrl_c_at_any_point_leaves_the_threads_usable(monkeypatch):
    monkeypatch.setattr(program, "cores", lambda: 2)
    monkeypatch.setattr(program, "_WAKING_COST", 0)
    content, x = network(i8, 4)
    interpreter = Interpreter(model_content=content, target="jit", num_threads=2)
    (expected,) = interpreter.run(x)
    ((_, team),) = interpreter._main.schedule.steps
    finished = threading.Event()

    def is_interrupted(calls):
        def interrupt(frame, event, argument):
            if event in ("call", "c_return") and next(counter) == calls:
                raise KeyboardInterrupt

        counter = count()
        try:
            sys.setprofile(interrupt)
            team()
        except KeyboardInterrupt:
            return True
        finally:
            sys.setprofile(None)
        return False

    def interrupt_everywhere():
        calls = 0
        while is_interrupted(calls):
            calls += 1
        finished.set()

    threading.Thread(target=interrupt_everywhere, daemon=True).start()
    assert finished.wait(60), "a lock was left held"
    np.testing.assert_array_equal(interpreter.run(x)[0], expected)

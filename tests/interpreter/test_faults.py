"""Failures, Ctrl-C, threads, forks and leaks."""

import gc
import itertools
import multiprocessing
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from small_graphs import chain, countdown, floats, graph_of, running_total

from oneop import Interpreter, InvokeError, custom_op, f32, i32

ROW = np.zeros((1, 4), np.float32)


def in_another_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def deferred_graph():
    return graph_of(lambda g, x, shape: g.op("NEG", g.op("RESHAPE", x, shape)), x=f32[2], shape=i32[2])


def test_it_works_again_after_a_failed_invoke(open_graph):
    interpreter = open_graph(
        graph_of(lambda g, i: g.op("GATHER", g.constant("table", floats(5, 6)), i), i=i32[1])
    )
    with pytest.raises(InvokeError, match=r"op 0 \(GATHER\): index 2 is outside 0\.\.1 of 'table'"):
        interpreter.run([2])
    assert in_another_thread(interpreter.run, [1])[0] == 6


def interrupted(function, at):
    """Calls the function with Ctrl-C arriving at its `at`-th call; tells whether it got that far."""
    calls = itertools.count()

    def interrupt(frame, event, argument):
        if next(calls) == at:
            raise KeyboardInterrupt

    earlier = sys.gettrace()
    sys.settrace(interrupt)
    try:
        function()
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(earlier)
    return next(calls) > at


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # it can arrive in a finalizer
@pytest.mark.parametrize(
    ("graph", "first", "second", "expected"),
    [
        (deferred_graph, ([1, 2], [1, 2]), ([3, 4], [2, 1]), [[-3], [-4]]),
        (countdown, ([3], [1]), ([5], [3]), [-1]),
    ],
)
def test_it_works_again_after_ctrl_c_anywhere(graph, first, second, expected):
    content, settings = graph().to_bytes(), np.geterr()
    for at in itertools.count(0, 7):
        interpreter = Interpreter(model_content=content, target="reference")
        if not interrupted(lambda it=interpreter: it.run(*first), at):
            break
        assert gc.isenabled()
        assert np.geterr() == settings
        assert interpreter.run(*second)[0].tolist() == expected
    assert at > 100


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_on_the_way_back_to_a_recent_shape_spoils_no_other(open_graph):
    interpreter, rows = open_graph(chain(1)), [np.full((count, 4), count, np.float32) for count in (1, 2)]
    for at in itertools.count():
        for x in rows:
            np.testing.assert_array_equal(interpreter.run(x)[0], x + 1, strict=True)
        if not interrupted(lambda: interpreter.run(rows[0]), at):
            break
    assert at > 30


def test_ctrl_c_leaves_no_lock_and_no_view_held(open_graph):
    interpreter = open_graph(chain(1))
    for at in itertools.count():
        if not interrupted(lambda: interpreter.tensor("x")().fill(1), at):
            break
        in_another_thread(interpreter.invoke)
    assert at > 5


def test_a_second_thread_is_refused_while_the_first_is_inside(open_graph):
    attempts, refusals = [], []

    @custom_op("PAUSE")
    def pause(x):
        for attempt in attempts:
            with pytest.raises(InvokeError, match="another thread") as refusal:
                in_another_thread(attempt)
            refusals.append(refusal)
        return x

    it = open_graph(graph_of(lambda g, x: g.op("PAUSE", x), x=f32[1]))
    attempts += [
        it.invoke,
        it.allocate_tensors,
        it.reset_state,
        lambda: it.run([2]),
        lambda: it.get_tensor(1),
    ]
    attempts += [lambda: it.set_tensor(0, floats(2)), lambda: it.resize_tensor_input(0, [2])]
    assert it.run([1])[0] == 1
    assert len(refusals) == len(attempts)


@pytest.mark.parametrize(
    "last_call", [lambda it: it.invoke(), lambda it: it.get_tensor("add_0"), lambda it: it.tensor("add_0")()]
)
def test_a_thread_whose_input_was_replaced_gets_an_error(open_graph, last_call):
    interpreter = open_graph(chain(1))
    interpreter.set_tensor("x", ROW)
    in_another_thread(interpreter.run, ROW + 1)
    with pytest.raises(InvokeError, match=r"'x'.* was set again"):
        last_call(interpreter)
    assert interpreter.run(ROW)[0].max() == 1


def test_threads_may_hand_an_interpreter_on(open_graph):
    interpreter = open_graph(chain(1))
    interpreter.run(ROW)
    in_another_thread(interpreter.set_tensor, "x", ROW + 1)
    in_another_thread(interpreter.invoke)
    assert interpreter.get_tensor("add_0").max() == 2


def test_separate_interpreters_run_in_parallel(open_graph):
    def last_total(step):
        interpreter = open_graph(running_total())
        return [interpreter.run([step, 0])[0][0] for _ in range(100)][-1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(last_total, range(4))) == [10, 110, 210, 310]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_old_and_new_interpreters_run_after_a_fork(open_graph):
    x = np.zeros((1 << 16, 4), np.float32)
    old = open_graph(chain(2), num_threads=2)
    old.run(x)

    def child():
        assert (old.run(x + 1)[0] == 3).all()
        assert (open_graph(chain(3), num_threads=2).run(x)[0] == 3).all()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    process.kill()
    assert process.exitcode == 0


@pytest.mark.parametrize(
    ("graph", "inputs"),
    [
        (lambda: chain(3), [ROW]),
        (deferred_graph, ([1, 2], [1, 2])),
        (countdown, ([3], [1])),
        (running_total, ([1, 2],)),
    ],
)
def test_memory_is_freed_without_the_cycle_collector(open_graph, graph, inputs):
    interpreter = open_graph(graph())
    interpreter.run(*inputs)
    arenas = [weakref.ref(each.arena.base) for each in interpreter._runtime.graphs.values()]
    gc.disable()
    try:
        del interpreter
        assert [arena() for arena in arenas] == [None] * len(arenas)
    finally:
        gc.enable()


def test_models_that_are_dropped_leave_no_objects_or_threads(open_graph):
    def census(models):
        for _ in range(models):
            open_graph(chain(1), num_threads=2).run(ROW)
        gc.collect()
        return len(gc.get_objects()), threading.active_count()

    (objects, threads), (more_objects, more_threads) = census(5), census(100)
    assert more_objects - objects < 100
    assert more_threads <= threads

import _thread
import signal
import threading

import numpy as np
import pytest
from small_graphs import graph_of

from oneop import Interpreter, InvokeError, boolean, f32, i32
from oneop.interpreter.interpreter import loaded_model
from oneop.kernels.jit.runtime import program
from oneop.kernels.jit.runtime.program import RowBlock


def counting_to(limit, body, **values):
    condition = graph_of(lambda g, i, *_: g.op("LESS", i, limit), i=i32[()], **values)
    step = graph_of(lambda g, i, *x: (g.op("ADD", i, 1), *body(g, i, *x)), i=i32[()], **values)
    return {"cond_subgraph_index": condition, "body_subgraph_index": step}


def loop(limit, body, **values):
    options = counting_to(limit, body, **values)
    return graph_of(lambda g, *x: g.op("WHILE", *x, **options), i=i32[()], **values).build()


def compiled(model, **options):
    interpreter = Interpreter(model, target="jit", floats="exact", **options)
    interpreter.allocate_tensors()
    assert any(
        isinstance(step, RowBlock) for task in loaded_model(interpreter).main.tasks for step in task.steps
    )
    return interpreter


def assert_like_reference(model, *calls, **options):
    ours, plain = compiled(model, **options), Interpreter(model, target="reference", floats="exact")
    for inputs in calls:
        for got, expected in zip(ours.run(*inputs), plain.run(*inputs), strict=True):
            np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize(
    "body",
    [
        lambda g, i, a, b, c: (b, c, a),
        lambda g, i, a, b, c: (g.op("ADD", a, b), a, a),
        lambda g, i, a, b, c: (g.op("RESHAPE", b, [2]), g.op("NEG", a), g.op("MUL", c, c)),
        lambda g, i, a, b, c: (twice := g.op("ADD", a, a), twice, g.op("SUB", b, a)),
        lambda g, i, a, b, c: (g.op("CUMSUM", a, 0), b, g.op("ADD", c, a)),  # which has no jit kernel
    ],
)
def test_a_loop_hands_on_all_its_values_at_once(body):
    model = loop(4, body, a=f32[2], b=f32[2], c=f32[2])
    assert_like_reference(model, *[(start, [1, 2], [3, 4], [0.5, 1.5]) for start in (0, 2, 4, 9)])


def test_branches_and_loops_nest_on_several_threads(monkeypatch):
    monkeypatch.setattr(program, "_WAKING_COST", 0)
    monkeypatch.setattr(program, "_CHUNK_COST", 1)
    spec = f32[40, 300]

    def body(graph, i, x):
        inner = graph_of(
            lambda g, x: g.op("WHILE", 0, x, **counting_to(3, lambda g, i, x: [g.op("MUL", x, 0.9)], x=spec))[
                1
            ],
            x=spec,
        )
        branches = [
            inner,
            graph_of(lambda g, x: g.op("ADD", x, 1.0), x=spec),
            graph_of(lambda g, x: x, x=spec),
        ]
        return [graph.op("STABLEHLO_CASE", graph.op("SUB", i, 1), x, branch_subgraph_indices=branches)]

    x = np.random.default_rng(0).normal(size=spec.shape).astype(np.float32)
    assert_like_reference(loop(5, body, x=spec), (0, x), (2, x), num_threads=2)


def test_if_takes_either_branch():
    then, otherwise = (graph_of(lambda g, x, op=op: g.op(op, x), x=f32[2]) for op in ("NEG", "SQUARE"))
    model = graph_of(
        lambda g, c, x: g.op("IF", c, x, then_subgraph_index=then, else_subgraph_index=otherwise),
        c=boolean[1],
        x=f32[2],
    )
    assert_like_reference(model.build(), ([True], [2, 3]), ([False], [2, 3]))


def test_an_error_in_a_loop_names_both_operators_and_leaves_the_model_usable():
    body = lambda g, i, total, x: (g.op("ADD", total, g.op("GATHER", x, i)), x)  # noqa: E731
    interpreter = compiled(loop(3, body, total=f32[()], x=f32[3]))
    with pytest.raises(
        InvokeError, match=r"^op 0 \(WHILE\): op 1 \(GATHER\) of subgraph \d: index -1 is outside"
    ):
        interpreter.run(-1, 0.0, [1, 2, 4])
    assert interpreter.run(0, 0.0, [1, 2, 4])[1] == 7


def test_limits_hold_to_the_turn_and_start_afresh_at_each_invoke():
    model = loop(100, lambda g, i: ())
    interpreter = compiled(model, max_iterations=100)
    assert [interpreter.run(0)[0] for _ in range(2)] == [100, 100]
    with pytest.raises(InvokeError, match=r"op 0 \(WHILE\): it loops more than max_iterations of 100"):
        interpreter.run(-1)
    with pytest.raises(InvokeError, match="above max_work of 50,000"):
        compiled(model, max_work=50_000).run(0)


@pytest.fixture
def ctrl_c():
    """A shell's background job starts with Ctrl-C ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_stops_an_endless_loop():
    forever = graph_of(lambda g, x: g.op("EQUAL", x, x), x=i32[()])
    step = graph_of(lambda g, x: g.op("ADD", x, 1), x=i32[()])
    model = graph_of(
        lambda g, x: g.op("WHILE", x, cond_subgraph_index=forever, body_subgraph_index=step), x=i32[()]
    )
    interpreter = compiled(model.build(), max_iterations=10**30, max_work=10**30)
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        interpreter.run(0)

import numpy as np
import pytest
from oracle import assert_like_litert
from small_graphs import countdown, floats, graph_of

from oneop import GraphBuilder, Interpreter, PrepareError, boolean, f32, i8, i32, string


def binary(op, spec=f32[2]):
    return graph_of(lambda g, a, b: g.op(op, a, b), a=spec, b=spec)


def unary(op, *constants, spec=f32[2]):
    return graph_of(lambda g, x: g.op(op, x, *constants), x=spec)


@pytest.mark.parametrize(("condition", "expected"), [(True, [4, 6]), (False, [3, 8])])
def test_if_runs_one_branch(model, condition, expected):
    branches = {"then_subgraph_index": binary("ADD"), "else_subgraph_index": binary("MUL")}
    choice = model("IF", boolean[1], f32[2], f32[2], **branches)
    assert choice.interpreter.get_output_details()[0]["shape"].tolist() == [2]
    assert choice([condition], [1, 2], [3, 4]) == expected
    assert_like_litert(choice, [condition], [1, 2], [3, 4])


def test_branches_may_give_different_shapes(model):
    choice = model(
        "IF", boolean[()], f32[2], then_subgraph_index=unary("TILE", [2]), else_subgraph_index=unary("NEG")
    )
    for _ in range(2):
        assert choice(True, [1, 2]) == [1, 2, 1, 2]
        assert choice(False, [1, 2]) == [-1, -2]


@pytest.mark.parametrize(("index", "expected"), [(0, 7), (1, 3), (2, 10), (3, 10), (-1, 10)])
def test_case_takes_the_last_branch_for_an_index_out_of_range(model, index, expected):
    branches = [binary(op) for op in ("ADD", "SUB", "MUL")]
    case = model("STABLEHLO_CASE", i32[()], f32[1], f32[1], branch_subgraph_indices=branches)
    assert case(index, [5], [2]) == [expected]


def test_case_gives_its_scales_to_its_branches(model):
    q, branch = i8.quantized(0.5, -1), binary("ADD", i8.quantized(1.0)[1])
    case = model("STABLEHLO_CASE", i32[()], q[1], q[1], output=q, branch_subgraph_indices=[branch])
    assert case(0, [1], [2]).raw == [5]


def test_composite_runs_its_decomposition_at_the_callers_shapes(model):
    composite = model("STABLEHLO_COMPOSITE", f32[-1, 1], f32[2], decomposition_subgraph_index=binary("SUB"))
    assert composite([5], [1, 2]) == [4, 3]
    assert composite([5, 6], [1, 2]) == [4, 3, 5, 4]


def loop(model, limit, body, **values):
    condition = graph_of(lambda g, i, *_: g.op("LESS", i, [limit]), i=i32[1], **values)
    step = graph_of(lambda g, i, *x: (g.op("ADD", i, [1]), *body(g, *x)), i=i32[1], **values)
    return model("WHILE", i32[1], *values.values(), cond_subgraph_index=condition, body_subgraph_index=step)


@pytest.mark.parametrize(("start", "expected"), [(10, 0), (9, 1), (0, 55)])
def test_while_feeds_its_results_back(model, start, expected):
    fibonacci = loop(model, 10, lambda g, a, b: (b, g.op("ADD", a, b)), a=i32[1], b=i32[1])
    assert fibonacci([start], [0], [1])[1] == [expected]


def test_while_may_swap_its_values(model):
    _, a, b = loop(model, 3, lambda g, a, b: (b, a), a=string[1], b=string[1])([0], ["x"], ["y"])
    assert (a, b) == ([b"y"], [b"x"])


def test_while_may_grow_its_values(model):
    doubling = loop(model, 3, lambda g, x: [g.op("TILE", x, [2])], x=f32[1])
    assert doubling([0], [7])[1] == [7] * 8
    assert doubling([2], [5])[1] == [5] * 2
    assert_like_litert(doubling, [0], [7])


def test_loops_nest(model):
    def inner(graph, n):
        return [
            graph.op(
                "STABLEHLO_COMPOSITE", graph.op("ADD", n, [10]), [3], decomposition_subgraph_index=countdown()
            )
        ]

    assert loop(model, 2, inner, n=i32[1])([0], [0])[1] == [-1]  # 10 falls to -2, then 8 to -1


def test_call_once_runs_once_however_often_it_is_reached(target):
    def add_one(graph):
        handle = graph.op("VAR_HANDLE")
        count = graph.op("ADD", graph.op("READ_VARIABLE", handle, output=f32[1]), floats(1))
        graph.op("ASSIGN_VARIABLE", handle, count)
        return []

    graph = GraphBuilder()
    handle = graph.op("VAR_HANDLE")
    graph.op("ASSIGN_VARIABLE", handle, f32[1])
    graph.op("CALL_ONCE", init_subgraph_index=graph_of(add_one))
    graph.op("CALL_ONCE", init_subgraph_index=1)
    graph.output(graph.op("READ_VARIABLE", handle, output=f32[1]))
    interpreter = Interpreter(graph.build(), target=target)
    assert [interpreter.run([5])[0].item() for _ in range(3)] == [6, 5, 5]


def both(branch, other=None):
    return {"then_subgraph_index": branch, "else_subgraph_index": other or branch}


@pytest.mark.parametrize(
    ("op", "operands", "options", "message"),
    [
        ("IF", (i32[1], f32[2]), both(unary("NEG")), "must be BOOL"),
        ("IF", (boolean[2], f32[2]), both(unary("NEG")), "must hold one value"),
        ("IF", (boolean[1], i32[2]), both(unary("NEG")), r"takes 'x' \(FLOAT32\[2\]\); got .*INT32"),
        ("IF", (boolean[1],), both(unary("NEG")), "got no inputs"),
        ("IF", (boolean[1], f32[2]), both(unary("SHAPE"), unary("NEG")), "must give FLOAT32"),
        ("IF", (boolean[1], f32[3]), both(unary("RESHAPE", [2])), r"op 0 \(RESHAPE\) of subgraph"),
        ("IF", (boolean[1],), both(7), "subgraph 7 is outside"),
        ("STABLEHLO_CASE", (i32[()],), {}, "no branches"),
        (
            "WHILE",
            (f32[2],),
            {"cond_subgraph_index": unary("NEG"), "body_subgraph_index": 1},
            "must give BOOL",
        ),
        (
            "WHILE",
            (f32[2],),
            {"cond_subgraph_index": unary("LESS", np.float32(0)), "body_subgraph_index": unary("NEG")},
            "must hold one value",
        ),
        ("CALL_ONCE", (), {"init_subgraph_index": unary("NEG")}, "no inputs or outputs"),
    ],
)
def test_refusals(model, op, operands, options, message):
    with pytest.raises(PrepareError, match=message):
        model(op, *operands, **options)

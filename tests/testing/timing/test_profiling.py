import pytest
from small_graphs import graph_of

from oneop import Interpreter, f32, i32
from oneop.testing.timing.profiling import profile


def test_loops_and_composites_are_opened_up(target):
    values = {"i": i32[()], "x": f32[4]}
    scan = graph_of(lambda g, x: g.op("CUMSUM", x, 0), x=f32[4])

    def body(g, i, x):
        return g.op("ADD", i, 1), g.op(
            "STABLEHLO_COMPOSITE", x, name="my.scan", decomposition_subgraph_index=scan
        )

    options = {
        "cond_subgraph_index": graph_of(lambda g, i, x: g.op("LESS", i, 3), **values),
        "body_subgraph_index": graph_of(body, **values),
    }
    interpreter = Interpreter(
        graph_of(lambda g, x: g.op("WHILE", 0, x, **options)[1], x=f32[4]).build(), target=target
    )
    interpreter.run([1, 0, 0, 0])
    rows = {row.ops: row for row in profile(interpreter, seconds=0)}
    assert (rows["LESS",].runs, rows["LESS",].inside) == (4, ("WHILE",))
    inner = rows["CUMSUM",]
    assert (inner.runs, inner.inside, inner.indices) == (3, ("WHILE", "my.scan"), (0,))
    assert inner.reason == ("it has no jit kernel" if target == "jit" else "")
    assert interpreter.run([1, 0, 0, 0])[0].tolist() == [1, 3, 6, 10]


@pytest.mark.parametrize("target", ["jit"], indirect=True)
def test_an_empty_tensor_is_named_as_the_reason(target):
    interpreter = Interpreter(graph_of(lambda g, x: g.op("SUM", x, [0]), x=f32[0, 2]).build(), target=target)
    interpreter.allocate_tensors()
    assert [row.reason for row in profile(interpreter, seconds=0)] == [
        "one of its tensors is empty at these sizes"
    ]

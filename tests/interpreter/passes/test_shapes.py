import numpy as np
import pytest
from oracle import assert_same
from rewriting import ops
from small_graphs import graph_of

from oneop import Error, Interpreter, PrepareError, UsageError, f32, i32, optimize

WEIGHTS = np.float32([[1, 2], [3, 4]])
SIZED = {
    "shape": lambda g, x: g.op("CAST", g.op("SHAPE", x), output=f32),
    "rank": lambda g, x: g.op("CAST", g.op("RANK", x), output=f32),
    "shape of a result": lambda g, x: g.op("FILL", g.op("SHAPE", g.op("NEG", x)), 1.0),
    "one row": lambda g, x: g.op("NEG", g.op("RESHAPE", x, [1, -1])),
    "rows": lambda g, x: g.op("NEG", g.op("RESHAPE", x, [-1, 2])),
    "spelled out": lambda g, x: g.op("NEG", g.op("RESHAPE", x, [1, 2])),
    "chain": lambda g, x: g.op("EXPAND_DIMS", g.op("SQUEEZE", x), [0]),
    "dense": lambda g, x: g.op("NEG", g.op("RESHAPE", g.op("FULLY_CONNECTED", x, WEIGHTS), [1, -1])),
    "dense of any rank": lambda g, x: g.op(
        "NEG", g.op("RESHAPE", g.op("FULLY_CONNECTED", x, WEIGHTS, keep_num_dims=True), [-1, 2])
    ),
}


def outputs(model, shape):
    try:
        return Interpreter(model, target="reference").run(
            np.arange(np.prod(shape), dtype="f4").reshape(shape)
        )
    except Error:
        return []


@pytest.mark.parametrize("function", SIZED.values(), ids=SIZED)
def test_the_new_model_follows_every_resize_unless_sizes_are_fixed(function):
    model = graph_of(function, x=f32[1, 2]).build()
    optimized, static = optimize(model)[0], optimize(model, static=True)[0]
    for shape in (1, 2), (2, 1), (3, 2), (1, 4), (2,), (2, 1, 2):
        assert_same(outputs(optimized, shape), outputs(model, shape))
    assert len(ops(static)) < len(ops(model))
    assert_same(outputs(static, (1, 2)), outputs(model, (1, 2)))


def test_rows_after_a_dense_layer_need_no_reshape_at_any_size():
    graph = graph_of(lambda g, x: g.op("RESHAPE", g.op("FULLY_CONNECTED", x, WEIGHTS), [-1, 2]), x=f32[1, 2])
    assert ops(optimize(graph.build())[0]) == ["FULLY_CONNECTED"]


def test_only_the_named_input_is_fixed():
    def function(graph, a, b):
        return graph.op("CONCATENATION", graph.op("SHAPE", a), graph.op("SHAPE", b))

    model, changes = optimize(graph_of(function, a=f32[None], b=f32[2]).build(), shapes={"a": [5]})
    assert str(changes[0]) == "shapes: fixed input 'a' at [5]"
    assert ops(model) == ["SHAPE", "CONCATENATION"]
    assert Interpreter(model).run(np.ones(5, "f4"), np.ones(3, "f4"))[0].tolist() == [5, 3]


def test_the_file_gets_the_shapes_that_follow_in_called_subgraphs_too():
    body = graph_of(lambda g, x: g.op("NEG", x), x=f32[None, 2])
    graph = graph_of(
        lambda g, x: g.op("STABLEHLO_COMPOSITE", g.op("ABS", x), decomposition_subgraph_index=body),
        x=f32[None, 2],
    )
    model = optimize(graph.build(), shapes={0: (7, 2)})[0]
    assert {tuple(tensor.shape) for each in model.subgraphs for tensor in each.tensors} == {(7, 2)}
    assert not any(tensor.shape_signature for tensor in model.subgraphs[0].tensors)


def test_shapes_that_cannot_be_inferred_are_pointed_out():
    graph = graph_of(lambda g, x: g.op("UNKNOWN", x, output=i32[1]), x=f32[None])
    assert "op 0 (UNKNOWN) on cannot be inferred" in str(optimize(graph.build(), shapes={"x": [3]})[1][-1])


@pytest.mark.parametrize(
    ("shapes", "error", "message"),
    [
        ({"x": (1, 3)}, PrepareError, "RESHAPE.*do not fill"),
        ({"x": (-1, 2)}, UsageError, "must be sizes"),
        ({"x": 2}, UsageError, "must be sizes"),
        ({"y": (1, 2)}, UsageError, r"no input 'y'.*\['x'\]"),
        ((1, 2), UsageError, "given by input"),
    ],
)
def test_wrong_shapes_are_refused(shapes, error, message):
    with pytest.raises(error, match=message):
        optimize(graph_of(SIZED["spelled out"], x=f32[1, 2]).build(), shapes=shapes)

import numpy as np
import pytest
from oracle import assert_same, litert, run
from rewriting import ops, rewritten
from small_graphs import graph_of

from oneop import Interpreter, custom_op, f32, i8, i32
from oneop.interpreter.passes import collapse_reshape_chains, optimize, remove_noop_reshapes


def detour():
    """Of its two RESHAPEs, the first changes the shape and the second does not."""

    def function(graph, x):
        x = graph.op("EXPAND_DIMS", x, [0], name="expanded")
        x = graph.op("RESHAPE", x, [2, 2, 1, 2, 2], name="moved")
        x = graph.op("SQUEEZE", x, name="squeezed")
        x = graph.op("RESHAPE", x, graph.constant("same_shape", [2, 2, 2, 2]), name="kept")
        return graph.op("SINH", x, output=f32[2, 2, 2, 2], name="y")

    return graph_of(function, x=f32[2, 2, 2, 2])


def test_only_the_reshape_that_changes_nothing_goes_with_its_constant(target):
    custom_op("SINH")(np.sinh)
    model = rewritten(remove_noop_reshapes, detour(), target)
    assert ops(model) == ["EXPAND_DIMS", "RESHAPE", "SQUEEZE", "SINH"]
    (graph,) = model.subgraphs
    assert graph.tensors[graph.operators[-1].inputs[0]].name == "squeezed"
    assert not {"kept", "same_shape"} & {tensor.name for tensor in graph.tensors}


def test_the_passes_need_no_kernel_for_a_custom_operator_and_say_what_they_did():
    model, changes = optimize(detour().build(), static=True)
    assert ops(model) == ["SINH"]
    assert [change.name for change in changes] == ["collapse_reshape_chains"] * 3 + ["remove_noop_reshapes"]
    assert str(changes[-1]) == "remove_noop_reshapes: removed RESHAPE 'kept', which kept shape [2, 2, 2, 2]"
    assert optimize(model) == (model, [])


def test_outputs_and_signatures_keep_their_tensors(target):
    def function(graph, x):
        negated = graph.op("NEG", graph.op("RESHAPE", x, [2]))
        return graph.op("RESHAPE", graph.op("RESHAPE", negated, [2]), [2], name="y"), graph.op("ABS", negated)

    graph = graph_of(function, x=f32[2])
    graph.signature()
    model = rewritten(remove_noop_reshapes, graph, target, static=True)
    assert ops(model) == ["NEG", "ABS"]
    assert Interpreter(model).get_signature_runner()(x=np.float32([1, 2]))["y"].tolist() == [-1, -2]


def from_output(graph, x):
    negated = graph.op("NEG", x)
    return negated, graph.op("RESHAPE", negated, [2])


def in_a_subgraph(graph, x):
    body = graph_of(lambda g, x: g.op("NEG", g.op("RESHAPE", x, [2])), x=f32[2])
    return graph.op("STABLEHLO_COMPOSITE", x, decomposition_subgraph_index=body)


@pytest.mark.parametrize(
    ("function", "spec"),
    [
        (lambda g, x: g.op("RESHAPE", x, [2]), f32[2]),
        (from_output, f32[2]),
        (lambda g, x: g.op("NEG", g.op("RESHAPE", x, [1, 2])), f32[-1, 2]),
        (lambda g, x: g.op("NEG", g.op("RESHAPE", g.op("RESHAPE", x, [-1]), [-1, 2])), f32[-1, 2]),
        (lambda g, x: g.op("NEG", g.op("RESHAPE", g.op("WHERE", x), [-1, 1])), i32[2]),
        (
            lambda g, x: g.op("DEQUANTIZE", g.op("RESHAPE", x, [2], output=i8.quantized(2))),
            i8.quantized(1)[2],
        ),
        (in_a_subgraph, f32[1, 2]),
    ],
    ids=["input to output", "two outputs", "free", "free chain", "from values", "new scale", "subgraph"],
)
def test_reshapes_that_may_matter_stay(function, spec):
    model = graph_of(function, x=spec).build()
    assert optimize(model, static=True) == (model, [])


def test_the_shapes_in_a_file_are_not_trusted():
    model = graph_of(lambda g, x: g.op("NEG", g.op("RESHAPE", x, [2, 1])), x=f32[1, 2]).build()
    model.subgraphs[0].tensors[2].shape = [1, 2]
    assert remove_noop_reshapes(model, static=True) == model


@pytest.mark.parametrize(("shape", "final"), [((2, 1, 3), (1, 2, 3)), ((1, 1), ())])
def test_a_chain_becomes_one_reshape_that_litert_runs(target, shape, final):
    def function(graph, x):
        x = graph.op("EXPAND_DIMS", graph.op("SQUEEZE", x), [0])
        return x if final else graph.op("SQUEEZE", x)

    model = rewritten(collapse_reshape_chains, graph_of(function, x=f32[shape]), target, static=True)
    assert ops(model) == ["RESHAPE"]
    x = np.ones(shape, np.float32)
    assert_same(run(litert(model.to_bytes()), [x]), [x.reshape(final)])


def test_a_chain_is_not_collapsed_over_a_tensor_that_is_needed(target):
    def function(graph, x):
        middle = graph.op("SQUEEZE", x)
        return graph.op("EXPAND_DIMS", middle, [1]), graph.op("NEG", middle)

    model = rewritten(collapse_reshape_chains, graph_of(function, x=f32[1, 2]), target, static=True)
    assert ops(model) == ["SQUEEZE", "EXPAND_DIMS", "NEG"]

"""When variables, random streams and caches start anew."""

import numpy as np
import pytest
from small_graphs import floats, graph_of

from oneop import Interpreter, boolean, f32, i32

X = np.float32([[0.3, -0.2]])
WEIGHTS = np.float32([[0.5, -0.25], [0.75, 0.5]])


def recurrent(graph, x):
    return graph.op("RNN", x, WEIGHTS, WEIGHTS, floats(0.1, 0.2), f32[1, 2].variable(), activation="RELU")


def noisy(graph, x):
    return graph.op("ADD", x, graph.op("RANDOM_UNIFORM", [1, 2], seed=1, seed2=2))


def branch(layer):
    def body():
        return graph_of(layer, x=f32[1, 2])

    return lambda g, x: g.op(
        "IF", boolean.constant([True]), x, then_subgraph_index=body(), else_subgraph_index=body()
    )


def composite(layer):
    return lambda g, x: g.op(
        "STABLEHLO_COMPOSITE",
        x,
        name="test.layer",
        composite_attributes=b"\0\0\1\0\x24\1",  # an empty map, without which LiteRT refuses it
        decomposition_subgraph_index=graph_of(layer, x=f32[1, 2]),
    )


def loop(layer):
    ends = {"i": i32[1], "x": f32[1, 2]}
    twice = graph_of(lambda g, i, x: g.op("LESS", i, [2]), **ends)
    body = graph_of(lambda g, i, x: (g.op("ADD", i, [1]), layer(g, x)), **ends)
    return lambda g, x: g.op("WHILE", np.int32([0]), x, cond_subgraph_index=twice, body_subgraph_index=body)[
        1
    ]


PLACES = {
    "main": lambda layer: layer,
    "branch": branch,
    "composite": composite,
    "loop": loop,
    "composite in a loop": lambda layer: loop(composite(layer)),
    "loop in a loop": lambda layer: loop(loop(layer)),
}


def history(it):
    """Two results after each of: the first allocation, a reset, no real resize, a resize, and one back."""
    (x, other), (y, _) = it.get_input_details(), it.get_output_details()
    for length, resets in (1, False), (1, True), (1, False), (2, False), (1, False):
        it.resize_tensor_input(other["index"], [length])
        it.allocate_tensors()
        if resets:
            it.reset_all_variables()
        for _ in range(2):
            it.set_tensor(x["index"], X)
            it.invoke()
            yield it.get_tensor(y["index"])


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("layer", [recurrent, noisy])
def test_state_starts_anew_when_litert_s_does(layer, place, target):
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    placed = PLACES[place](layer)
    content = graph_of(lambda g, x, z: (placed(g, x), g.op("NEG", z)), x=f32[1, 2], z=f32[None]).to_bytes()
    theirs = litert.Interpreter(None, content, None, 1, litert.OpResolverType.BUILTIN_REF)
    ours = Interpreter(model_content=content, target=target)
    np.testing.assert_allclose(list(history(ours)), list(history(theirs)), rtol=1e-6)


def test_a_random_stream_restarts_when_an_earlier_tensor_changes_shape(open_graph):
    it = open_graph(graph_of(lambda g, mask, x: (g.op("WHERE", mask), noisy(g, x)), mask=f32[2], x=f32[1, 2]))
    first, second, third = (it.run(mask, X)[1].tolist() for mask in ([1, 0], [0, 1], [1, 1]))
    assert first == third != second


def test_reset_all_variables_reaches_every_signature(open_graph):
    graph = graph_of(lambda g, x: g.op("NEG", x), x=f32[1])
    graph.signature("other", graph_of(recurrent, x=f32[1, 2]))
    step = (interpreter := open_graph(graph)).get_signature_runner("other")
    first = step(x=X)
    interpreter.reset_all_variables()
    np.testing.assert_equal(step(x=X), first)


def test_a_cache_that_was_resized_and_back_is_still_shared_and_reset(open_graph):
    def adding():
        return graph_of(lambda g, cache, x: g.op("ADD", cache, x, name="next"), cache=f32[None], x=f32[1])

    graph = adding()
    graph.signature("a")
    graph.signature("b", adding())
    interpreter = open_graph(graph, aliases={"next": "cache"})
    a, b = map(interpreter.get_signature_runner, "ab")
    for length in 2, 1, 2, 1:
        a(cache=np.full(length, 5, np.float32), x=[1])
    b(x=[10])
    assert interpreter.get_tensor("next").tolist() == [16]
    interpreter.reset_state()
    a(x=[1])
    assert interpreter.get_tensor("next").tolist() == [1]

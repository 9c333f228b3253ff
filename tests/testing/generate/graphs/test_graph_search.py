from collections import defaultdict
from functools import cache
from itertools import islice
from random import Random

import numpy as np
import pytest

import oneop
from oneop import GraphBuilder, UsageError, f32, i8, i16, i32, u8
from oneop.schema.enums import Op
from oneop.testing.generate.graphs import GraphSearch
from oneop.testing.generate.graphs.draft import Draft
from oneop.testing.generate.graphs.generated import TRAITS
from oneop.testing.generate.graphs.grafting import graft
from oneop.testing.generate.graphs.values import Value
from oneop.testing.generate.search.draw import UnsuitableError
from oneop.testing.tracing.runs import Trace


@cache
def sample(type):
    return list(islice(GraphSearch(type), 50 if type is f32 else 15))


def covered(graphs):
    found = defaultdict(set)
    for graph in graphs:
        for name, values in graph.features().items():
            found[name].update(values)
    return found


def new_draft():
    return Draft(Random(0), "litert", set(Op), {})


def test_the_same_arguments_give_the_same_graphs():
    assert [x.content for x in islice(GraphSearch(f32), 4)] == [x.content for x in sample(f32)[:4]]
    assert next(iter(GraphSearch(f32, seed=1))).content != sample(f32)[0].content


def test_a_short_search_has_every_trait():
    found = covered(sample(f32))
    assert found["trait"] == set(TRAITS)
    assert min(found["graph_size"]) > 1
    assert (len(found["operator"]) > 50, len(found["pattern"]) > 20) == (True, True)


@pytest.mark.parametrize("type", [f32, i8, u8, i16, i32], ids=str)
def test_no_value_dies_or_saturates(type):
    for graph in sample(type):
        trace = Trace(graph.content)
        trace.run(graph.inputs)
        for result in trace.tensors(trace.dataflow.writers):
            assert np.isfinite(result).all()
            assert result.size < 6 or np.unique(result, return_counts=True)[1].max() <= 0.85 * result.size


@pytest.mark.parametrize("type", [f32, i8.range(-1, 1)], ids=["float", "int8"])
@pytest.mark.parametrize(
    "op",
    [
        "CONV_2D",
        "DEPTHWISE_CONV_2D",
        "TRANSPOSE_CONV",
        "FULLY_CONNECTED",
        "BATCH_MATMUL",
        "MAX_POOL_2D",
        "RESIZE_BILINEAR",
        "SPACE_TO_DEPTH",
        "BROADCAST_TO",
        "CONCATENATION",
        "MEAN",
        "SUB",
        "PAD",
    ],
)
def test_a_generator_takes_the_tensor_that_it_is_given(op, type):
    draft = new_draft()
    x = draft.input(type, (1, 6, 6, 4))
    for _ in range(3):
        try:
            assert x in graft(draft, Op[op], x).operands
        except UnsuitableError:
            continue
    assert draft.steps


def test_a_step_that_last_bits_would_change_is_refused():
    draft = new_draft()
    x = Value(f32[8], np.arange(8, dtype=np.float32) - 3)
    (whole,) = draft.add(Op.NEG, [x], {}).results
    with pytest.raises(UnsuitableError, match="last bits"):
        draft.add(Op.FLOOR, [whole], {})
    (between,) = draft.add(Op.ADD, [whole, Value.constant(f32.constant(0.5))], {}).results
    assert draft.add(Op.FLOOR, [between], {})


def test_a_quotient_that_litert_leaves_undefined_is_refused():
    q = i8.quantized(1 / 16)[8]
    divisor, codes = Value.constant(q.constant([1.0] * 8)), np.arange(0, 80, 10, dtype=np.int8)
    assert new_draft().add(Op.DIV, [Value(q, codes + 5), divisor], {"output": q})
    with pytest.raises(UnsuitableError):
        new_draft().add(Op.DIV, [Value(q, codes), divisor], {"output": q})


def test_the_operators_can_be_limited():
    ops = ["ADD", "RESHAPE", "TANH", "WHILE"]
    assert covered(islice(GraphSearch(f32, ops=ops), 12))["operator"] == {"ADD", "RESHAPE", "TANH"}
    with pytest.raises(UsageError, match="none of these operators can join a graph on INT8"):
        GraphSearch(i8, ops=["WHILE", "POW"])
    with pytest.raises(UsageError, match="CONV2D"):
        GraphSearch(f32, ops=["CONV2D"])


def test_pins_hold_for_the_input_and_for_every_operator():
    pin = {"activation": "NONE", "graph_size": 3, "rank": 3, "width": 11}
    graphs = list(islice(GraphSearch(f32, ops=["ADD", "MUL"], pin=pin), 10))
    assert covered(graphs)["graph_size"] == {3}
    assert "fused activation" not in covered(graphs)["trait"]
    assert all(any(x.ndim == 3 and x.shape[1] == 11 for x in graph.inputs) for graph in graphs)
    with pytest.raises(UsageError, match="no 'filter' to pin"):
        GraphSearch(f32, ops=["ADD"], pin={"filter": 3})


def test_pieces_of_a_model_are_taken_and_varied():
    rng, g = np.random.default_rng(0), GraphBuilder()
    weights = rng.normal(0, 0.3, (5, 3, 3, 2)).astype(np.float32)
    y = g.op("CONV_2D", g.input("x", f32[1, 48, 48, 2]), weights, np.zeros(5, np.float32))
    g.output(g.op("MUL", y, g.op("LOGISTIC", y)))
    graphs = list(islice(GraphSearch(f32, like=g.to_bytes()), 25))
    found = covered(graphs)
    assert (found["operator"], found["piece"]) == ({"CONV_2D", "LOGISTIC", "MUL"}, {"as it is", "varied"})
    assert found["near_miss"]
    assert any(weights.tobytes() in graph.content and graph.inputs[0].shape[1] < 48 for graph in graphs)
    with pytest.raises(UsageError, match="no two connected operators on INT8"):
        GraphSearch(i8, like=g.to_bytes())


def test_a_fallback_covers_nothing():
    graph = sample(f32)[0]
    size = len(oneop.load(graph.content).subgraphs[0].operators)
    assert graph.features(fallback=range(size)) == {"graph_size": [size]}

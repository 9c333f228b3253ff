import numpy as np
import pytest
from oracle import assert_same, litert, run
from small_graphs import floats, graph_of

from oneop import GraphBuilder, Interpreter, PrepareError, TensorType, UsageError, f32, i8, i32


def test_operators_are_wired_by_wire_or_by_name():
    graph = GraphBuilder()
    x = graph.input("x", f32[1, 2])
    graph.constant("weights", np.float32([[1, 2], [3, 4]]))
    graph.op("FULLY_CONNECTED", x, "weights", name="hidden")
    graph.output(graph.op("ADD", "hidden", x))
    assert graph["hidden"].spec.shape == (1, 2)
    inputs = [np.float32([[1, 10]])]
    for interpreter in (Interpreter(graph.build()), litert(graph.to_bytes())):
        assert_same(run(interpreter, inputs), [np.float32([[22, 53]])])


def test_an_operator_gives_a_wire_for_each_output():
    first, second = GraphBuilder().op("UNPACK", f32[2, 3], name="row")
    assert (first.name, second.name, second.spec.shape) == ("row", "row:1", (3,))


def test_free_dimensions_carry_through():
    graph = GraphBuilder()
    y = graph.op("FULLY_CONNECTED", f32[-1, 2], np.ones((5, 2), np.float32))
    assert graph.op("TRANSPOSE", y, [1, 0]).spec.signature == (5, -1)


def test_the_file_holds_the_real_size_of_a_free_dimension():
    graph = GraphBuilder()
    rows = graph.op("RESHAPE", graph.op("RESHAPE", f32[-1, 6], [-1]), [-1, 2])
    tensor = graph.build().subgraphs[0].tensors[rows.index]
    assert (tensor.shape, tensor.shape_signature) == ([3, 2], [-1, 2])


def test_types_are_inferred_where_shapes_cannot_be():
    graph = GraphBuilder()
    unknown = graph.op("RESHAPE", f32[4], i32[1])
    outputs = [graph.op("LESS", unknown, floats(0)), *graph.op("TOPK_V2", unknown, 1)]
    assert [wire.spec.type for wire in outputs] == [TensorType.BOOL, TensorType.FLOAT32, TensorType.INT32]
    assert [wire.spec.signature for wire in outputs] == [None] * 3


def test_a_bias_gets_the_product_of_the_scales():
    graph, weights = GraphBuilder(), i8.quantized([0.5, 0.25]).constant([[1], [1]])
    graph.op("FULLY_CONNECTED", i8.quantized(0.5)[1, 1], weights, i32.constant([1, 1]), name="y")
    bias = graph["y/input_2"].spec
    assert bias.quantization.scales.tolist() == [0.25, 0.125]
    assert bias.encode(bias.values).tolist() == [4, 8]


def test_an_unknown_operator_is_written_if_its_output_is_given():
    graph = GraphBuilder()
    graph.op("MYSTERY", f32[1], output=i32[2], custom_options=b"raw")
    assert graph.build().subgraphs[0].operators[0].custom_options == b"raw"
    with pytest.raises(PrepareError, match="give output="):
        graph.op("MYSTERY", f32[1])


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda g, x: g.op("NEG", "z"), UsageError, "no tensor 'z'; it has x"),
        (lambda g, x: g.op("NEG", x, name="x"), UsageError, "already has a tensor named 'x'"),
        (lambda g, x: GraphBuilder().op("NEG", x), UsageError, "another graph"),
        (lambda g, x: g.op("NEG", x, output=f32[3]), UsageError, r"shape \[2\] here; output= says \[3\]"),
        (lambda g, x: g.op("NEG", x, output=[f32, f32]), PrepareError, "gives 1 outputs; got 2"),
        (lambda g, x: g.op("NEG", x, output=i32), PrepareError, r"op 0 \(NEG\).*must be FLOAT32"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        graph_of(mistake, x=f32[2])

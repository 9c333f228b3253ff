import numpy as np
import pytest
from oracle import assert_same, litert, run
from small_graphs import floats, graph_of

from oneop import (
    GraphBuilder,
    Interpreter,
    PrepareError,
    SingleOpModel,
    TensorType,
    UsageError,
    f32,
    i8,
    i16,
    i32,
    load,
)
from oneop.kernels.node.attributes import read_attributes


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
    unknown = graph.op("RESHAPE", f32[4], i32[None])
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


def test_composites_take_a_name_and_may_share_it():
    body, graph = graph_of(lambda g, x: g.op("NEG", x), x=f32[2]), GraphBuilder()
    options = {"name": "odml.neg", "decomposition_subgraph_index": body, "composite_attributes": {"k": 1}}
    graph.output(
        graph.op("STABLEHLO_COMPOSITE", graph.op("STABLEHLO_COMPOSITE", f32[2], **options), **options)
    )
    single = SingleOpModel("STABLEHLO_COMPOSITE", f32[2], **options)
    written = [op.options for m in (graph, single) for op in load(m.to_bytes()).subgraphs[0].operators]
    assert [each.name for each in written] == ["odml.neg"] * 3
    assert read_attributes(bytes(written[0].composite_attributes)) == {"k": 1}


def test_a_custom_option_may_be_named_like_a_keyword():
    single = SingleOpModel("Mine", f32[1], output=f32[1], name="n", custom_options={"output": 1, "target": 2})
    stored = load(single.to_bytes()).subgraphs[0].operators[0].custom_options
    assert read_attributes(bytes(stored)) == {"name": "n", "output": 1, "target": 2}


@pytest.mark.parametrize("order", "<>")
def test_an_array_of_the_tensors_type_is_codes_in_either_byte_order(order):
    codes, spec = np.array([3, -300], f"{order}i2"), i16.quantized(0.5)
    assert SingleOpModel("DEQUANTIZE", spec[2])(codes) == [1.5, -150]
    assert SingleOpModel("DEQUANTIZE", spec.constant(codes))() == [1.5, -150]
    assert SingleOpModel("NEG", codes.astype(f"{order}f4"))() == [-3, 300]


@pytest.mark.parametrize("runtime", ["reference", "litert"])
@pytest.mark.parametrize(
    ("op", "operands", "keywords"),
    [
        ("ADD", [f32[2], f32[3]], {}),
        ("ADD", [f32[2]], {}),
        ("ADD", [f32[None, 2], f32[3]], {}),
        ("RESHAPE", [f32[4], [3]], {"output": f32[3]}),
        ("AVERAGE_POOL_2D", [f32[1, 2, 2, 1]], {"filter": 1, "stride": 0}),
        ("LOGISTIC", [f32[2]], {"output": i32}),
    ],
)
def test_an_unchecked_model_is_left_for_the_runtime_to_refuse(runtime, op, operands, keywords):
    if runtime == "litert":
        pytest.importorskip("ai_edge_litert", reason="LiteRT is not installed")
    with pytest.raises(PrepareError):
        SingleOpModel(op, *operands, **keywords)
    invalid = SingleOpModel.unchecked(op, *operands, **keywords, target=runtime)
    with pytest.raises(PrepareError, match="litert does not take" if runtime == "litert" else op):
        invalid.prepare()


def test_an_unchecked_model_that_is_valid_is_the_usual_one():
    valid = SingleOpModel.unchecked("LESS", f32[2, 1], f32[3])
    valid.prepare()
    assert valid.to_bytes() == SingleOpModel("LESS", f32[2, 1], f32[3]).to_bytes()

import numpy as np
import pytest
from oracle import assert_same, litert, run
from rewriting import ops
from small_graphs import graph_of

from oneop import Interpreter, ModelEditor, PrepareError, UsageError, custom_op, f32, i4, i8, i32, load
from oneop.schema.tables import Buffer, Metadata

WEIGHTS = np.float32([[1, 2], [3, -4]])
CODES = i8.quantized(0.25)


def network(stride=1, channels=2, middle=lambda g, x: g.op("MAX_POOL_2D", x, filter=2, name="pooled")):
    def layers(g, x):
        weights = g.constant("w", np.arange(channels * 4, dtype="f4").reshape(channels, 2, 2, 1) - 3)
        bias = g.constant("b", np.ones(channels, "f4"))
        return g.op("NEG", middle(g, g.op("CONV_2D", x, weights, bias, stride=stride, name="conv")), name="y")

    graph = graph_of(layers, x=f32[None, 4, 4, 1])
    graph.signature()
    return graph


def quantized():
    def layers(g, x):
        codes = g.op("QUANTIZE", x, output=CODES, name="codes")
        halved = g.op("MUL", codes, i8.symmetric([0.5]), output=i8.quantized(0.125), name="halved")
        weights = g.constant("w", i8.quantized(1.0).constant(WEIGHTS))
        dense = g.op("FULLY_CONNECTED", halved, weights, i32.constant([1, 2]), output=CODES, name="dense")
        return g.op("DEQUANTIZE", dense, name="y")

    graph = graph_of(layers, x=f32[1, 2])
    graph.signature()
    return graph


def result(editor, *x):
    return Interpreter(editor.build()).run(np.float32([x]))[0].tolist()[0]


def assert_like(editor, expected):
    """The edited model is the one that the builder makes, and LiteRT runs it."""
    edited, built = load(editor.to_bytes()), expected.build()
    assert ops(edited) == ops(built)
    graphs = [model.subgraphs[0] for model in (edited, built)]
    shapes = [sorted((x.shape, x.shape_signature) for x in graph.tensors) for graph in graphs]
    assert shapes[0] == shapes[1]
    assert Interpreter(edited).get_signature_list() == Interpreter(built).get_signature_list()
    x = np.linspace(-1, 1, 16, dtype="f4").reshape(1, 4, 4, 1)
    assert_same(Interpreter(edited).run(x), Interpreter(built).run(x))
    assert_same(run(litert(edited.to_bytes()), [x]), Interpreter(built).run(x))


def test_options_are_set_as_the_builder_names_them():
    editor = ModelEditor(network())
    editor.set_options("conv", stride=2)
    assert editor.tensor("y").spec.signature == (-1, 2, 2, 2)
    assert_like(editor, network(stride=2))


def test_a_change_may_take_several_edits():
    editor, wider = ModelEditor(network()), ModelEditor(network(channels=3))
    editor.write("w", f32.constant(wider.read("w")))
    with pytest.raises(PrepareError, match="CONV_2D"):
        editor.build()
    editor.write("b", f32.constant([1, 1, 1]))
    assert_like(editor, network(channels=3))
    assert sum(buffer.data is not None for buffer in editor.build().buffers) == 2


def test_replace_insert_and_remove():
    editor = ModelEditor(network())
    editor.replace("pooled", "PAD", "conv", [[0, 0], [1, 0], [0, 0], [0, 0]])
    editor.insert("SUB", 1.0, "pooled")
    padded = lambda g, x: g.op("PAD", x, [[0, 0], [1, 0], [0, 0], [0, 0]])  # noqa: E731
    assert_like(editor, network(middle=lambda g, x: g.op("SUB", 1.0, padded(g, x))))
    for operator in editor.operators()[1:3]:
        editor.remove(operator)
    assert_like(editor, network(middle=lambda g, x: x))


def test_outputs_keep_their_names():
    editor = ModelEditor(network())
    editor.remove("y")
    assert editor.insert("ABS", "y").name == "y"
    editor.expose("conv", name="features")
    editor.expose("conv")
    edited = Interpreter(editor.build())
    assert [detail["name"] for detail in edited.get_output_details()] == ["y", "conv"]
    assert sorted(edited.get_signature_list()["serving_default"]["outputs"]) == ["features", "y"]
    assert editor.tensor("features") == editor.tensor("conv")


def test_constants_are_typed_arrays():
    editor = ModelEditor(quantized())
    assert (editor.read("w").dtype, result(editor, 2, 4)) == (np.int8, [6, -3])
    editor.write("w", -editor.read("w"))
    assert result(editor, 2, 4) == [-4, 7]
    editor.write("w", editor.read("w", real=True) * -2, real=True)
    assert result(editor, 2, 4) == [11, -8]
    with pytest.raises(ValueError, match="read-only"):
        editor.read("w")[0] = 0


def test_a_bias_follows_new_scales_of_its_weights():
    editor = ModelEditor(quantized())
    editor.write("w", i8.quantized([0.5, 0.25]).constant(WEIGHTS))
    assert result(editor, 2, 4) == [6, -3]


def test_a_bias_follows_a_new_scale_of_its_input():
    editor = ModelEditor(quantized())
    editor.insert("QUANTIZE", editor.insert("DEQUANTIZE", "halved"), output=i8.quantized(0.5))
    assert result(editor, 2, 4) == [6, -3]


@pytest.mark.parametrize(
    "spec", [f32.constant(WEIGHTS).sparse(block=(1, 2), compressed=[0]), i4.quantized(1.0).constant(WEIGHTS)]
)
def test_packed_constants_stay_packed(spec):
    op = "DENSIFY" if spec.sparsity else "DEQUANTIZE"
    editor = ModelEditor(graph_of(lambda g, x: g.op("ADD", x, g.op(op, g.constant("c", spec))), x=f32[1, 2]))
    editor.write("c", [[0, 0], [5, 6]], real=True)
    assert editor.tensor("c").spec.sparsity == spec.sparsity
    assert Interpreter(editor.build()).run([[0, 0]])[0].tolist() == [[0, 0], [5, 6]]


def test_a_tensor_that_shared_the_bytes_keeps_them():
    model = network().build()
    tensors = model.subgraphs[0].tensors
    tensors[2].buffer = tensors[1].buffer
    model.buffers[tensors[1].buffer].padded_size = 32
    editor = ModelEditor(model)
    editor.write("w", np.zeros((2, 2, 2, 1)))
    assert editor.read("b").tolist() == [-3, -2]


def test_readers_keep_their_scale():
    editor = ModelEditor(quantized())
    editor.remove("halved")
    assert ops(editor.build()) == ["QUANTIZE", "QUANTIZE", "FULLY_CONNECTED", "DEQUANTIZE"]
    assert result(editor, 2, 4) == [11, -8]
    editor.insert("ADD", "codes", "codes")
    assert (len(editor.operators()), result(editor, 2, 4)) == (5, [21, -18])


def test_the_ends_of_a_quantized_model_can_go():
    editor = ModelEditor(quantized())
    editor.remove(0)
    editor.remove(-1)
    runner = Interpreter(editor.build()).get_signature_runner()
    assert runner(x=np.int8([[8, 16]]))["y"].tolist() == [[24, -12]]


def test_an_operator_gets_the_version_that_it_needs():
    graph = graph_of(
        lambda g, x: g.op("DEPTHWISE_CONV_2D", x, np.ones((1, 2, 2, 1)), [0.0]), x=f32[1, 4, 4, 1]
    )
    editor = ModelEditor(graph)
    editor.set_options(0, dilation=2)
    assert [code.version for code in editor.build().operator_codes] == [2]


def test_custom_options_and_called_subgraphs():
    custom_op("SCALE", [f32])(lambda x, gain=1.0: gain * x)
    body = graph_of(lambda g, x: g.op("SCALE", x, gain=2.0), x=f32[1, 1])
    graph = graph_of(
        lambda g, x: g.op("STABLEHLO_COMPOSITE", x, decomposition_subgraph_index=body), x=f32[1, 1]
    )
    editor = ModelEditor(graph, subgraph=1)
    editor.set_options(0, gain=3.0)
    assert result(editor, 2) == [6]
    for edit in (lambda: editor.set_options(0, gian=1.0), lambda: editor.expose("x")):
        with pytest.raises(UsageError):
            edit()


def test_metadata_that_is_lost_or_in_doubt_is_reported():
    model = network().build()
    model.buffers.append(Buffer(b"M001"))
    model.metadata = [Metadata(name, len(model.buffers) - 1) for name in ("TFLITE_METADATA", "mine")]
    editor = ModelEditor(model)
    editor.remove("pooled")
    editor.expose("conv")
    with pytest.warns(UserWarning, match="the edit") as caught:
        editor.build()
    assert [str(each.message).split()[2] for each in caught] == ["dropped", "kept"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda e: e.tensor("pool"), r"similar are \['pooled'\]"),
        (lambda e: e.operator("w"), "no operator writes"),
        (lambda e: e.operator(3), "the graph has 3"),
        (lambda e: e.read("conv"), "not a constant"),
        (lambda e: e.write("w", np.zeros((2, 2))), "got 4 values"),
        (lambda e: e.write("w", f32[2]), "has no values"),
        (lambda e: e.set_options("conv", activation="RELU", strides=2), "no option 'strides'"),
        (lambda e: e.insert("ADD", "conv", "y"), "too late"),
        (lambda e: e.insert("ADD", "conv", f32[1]), "must be a tensor of the model"),
        (lambda e: e.insert("ABS", "conv", name="y"), "already has"),
        (lambda e: e.insert("ABS", "x", after="conv"), "must read the tensor"),
        (lambda e: e.replace("pooled", "ADD"), "ADD"),
        (lambda e: e.remove("conv", keep="y"), "keep= one of"),
        (lambda e: e.remove(ModelEditor(network()).operator(0)), "another editor"),
        (lambda e: e.expose("conv", name="y"), "another output named"),
    ],
)
def test_a_refused_edit_changes_nothing(edit, message):
    editor = ModelEditor(network())
    with pytest.raises((UsageError, PrepareError), match=message):
        edit(editor)
    assert editor.to_bytes() == network().to_bytes()


def test_nothing_can_be_set_in_vain():
    editor = ModelEditor(network())
    conv = editor.operator("conv")
    for thing, name in ((conv, "stride"), (conv.options, "stride"), (conv.inputs[1], "name"), (editor, "x")):
        with pytest.raises(AttributeError):
            setattr(thing, name, 2)
    editor.remove(conv)
    with pytest.raises(UsageError, match="replaced or removed"):
        editor.set_options(conv, stride=2)


@pytest.mark.parametrize("change", [lambda b: b + np.arange(2), lambda b: b / 2, lambda b: b.tolist()])
def test_codes_that_lost_their_type_are_not_taken_for_real_values(change):
    editor = ModelEditor(quantized())
    bias = editor.operator("dense").operands["bias"]
    with pytest.raises(UsageError, match="array of int32, or real values with real=True"):
        editor.write(bias, change(editor.read(bias)))


@pytest.mark.parametrize(
    "values",
    [
        np.int32([3, -2]),
        [3, -2],
        i32.constant([3, -2]),
        i32.constant(np.int32([24, -16])),
        i32.quantized(0.5).constant([3, -2]),
    ],
)
def test_a_new_bias_keeps_its_real_values(values):
    editor = ModelEditor(quantized())
    editor.write(editor.operator("dense").operands["bias"], values, real=True)
    assert result(editor, 0, 0) == [3, -2]


def test_a_refused_operator_is_not_called_op_0():
    with pytest.raises(PrepareError, match=r"^the new AVERAGE_POOL_2D: filter"):
        ModelEditor(network()).replace("pooled", "AVERAGE_POOL_2D")

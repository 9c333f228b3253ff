"""What is fused, and why the rest is not. Every graph must also give the reference target's bits."""

import numpy as np
import pytest

from oneop import GraphBuilder, Interpreter, f32, i4, i8
from oneop.interpreter.interpreter import loaded_model
from oneop.kernels.jit.codegen.language import has_masked_moves
from oneop.kernels.jit.fusion.nests import Rewrite

SPATIAL = [[0, 0], [1, 2], [2, 0], [0, 0]]
TO_NCHW, TO_NHWC = [0, 3, 1, 2], [0, 2, 3, 1]
both_types = pytest.mark.parametrize("t", [f32, i8.range(-2, 3)], ids=["float", "int8"])


def values(*shape):
    return np.random.default_rng(sum(shape)).normal(0, 0.5, shape)


def weights(t, *shape, axis=0):
    return f32.constant(values(*shape)) if t is f32 else i8.symmetric(values(*shape), axis)


def convolve(graph, x, channels, t=f32):
    return graph.op("CONV_2D", x, weights(t, channels, 3, 3, x.spec.shape[3]), output=t)


def image(graph, t, *shape):
    return graph.input(f"image{len(graph.inputs)}", t[shape])


class Fusion:
    """The kernels that a graph runs, each as its operators; and how many passes over memory they make."""

    def __init__(self, graph, *outputs, **options):
        graph.output(*outputs)
        inputs = [wire.spec.encode(values(*wire.spec.shape)) for wire in graph.inputs]
        self.interpreter = Interpreter(model_content=graph.to_bytes(), target="jit", **options)
        expected = Interpreter(model_content=graph.to_bytes(), target="reference").run(*inputs)
        for _ in range(2):
            for ours, theirs in zip(self.interpreter.run(*inputs), expected, strict=True):
                np.testing.assert_allclose(
                    ours, theirs, rtol=0, atol=1e-4 * (options.get("floats") == "fast")
                )
        main = loaded_model(self.interpreter).main
        running = [task for task in main.schedule.tasks if task.steps]
        self.kernels = [
            " ".join(str(task.op) for task in main.tasks if (task.fused_into or task) is runner)
            for runner in running
        ]
        self.passes = sum(len(task.steps) for task in running)
        self.reasons = [task.why_stored for task in running]


@both_types
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(
    ("op", "shape", "axis"),
    [("CONV_2D", (9, 3, 2, 5), 0), ("CONV_2D", (9, 1, 1, 5), 0), ("DEPTHWISE_CONV_2D", (1, 3, 3, 5), 3)],
)
def test_padding_goes_into_the_convolution(t, padding, op, shape, axis):
    graph = GraphBuilder()
    padded = graph.op("PAD", t[2, 6, 7, 5], SPATIAL)
    fusion = Fusion(
        graph, graph.op(op, padded, weights(t, *shape, axis=axis), padding=padding, stride=(2, 1))
    )
    assert (fusion.kernels, fusion.passes) == ([f"PAD {op}"], 1)


@pytest.mark.parametrize(("paddings", "fill"), [(SPATIAL, 1.0), ([[0, 0], [0, 0], [0, 0], [0, 1]], 0.0)])
def test_other_padding_is_stored_around_the_kernel_before_it(paddings, fill):
    graph = GraphBuilder()
    padded = graph.op("PADV2", convolve(graph, image(graph, f32, 1, 4, 4, 3), 3), paddings, fill)
    assert Fusion(graph, convolve(graph, padded, 2)).kernels == ["CONV_2D PADV2", "CONV_2D"]


@both_types
@pytest.mark.parametrize(
    ("shape", "paddings"),
    [
        ((2, 5, 6, 14), [[0, 0], [0, 0], [0, 0], [0, 7]]),
        ((2, 2, 4, 21), SPATIAL),
        ((1, 4, 6, 1), [[1, 0], [0, 1], [0, 0], [17, 3]]),
    ],
)
def test_a_padded_residual_is_a_masked_load(t, shape, paddings):
    graph = GraphBuilder()
    y = convolve(graph, image(graph, t, 2, 5, 6, 3), 21, t)
    fusion = Fusion(
        graph, graph.op("ADD", y, graph.op("PADV2", t[shape], paddings, t.constant(1.0)), output=t)
    )
    assert fusion.kernels == ["CONV_2D PADV2 ADD"]
    assert (fusion.passes == 1) == has_masked_moves(t.dtype)


@both_types
@pytest.mark.parametrize(
    ("op", "other"),
    [("ADD", (2, 5, 6, 11)), ("SUB", (11,)), ("MUL", (2, 1, 1, 11)), ("SUB", (5, 1, 1)), ("ADD", ())],
    ids=str,
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_residual_and_an_activation_follow_a_convolution(t, op, other, order):
    graph = GraphBuilder()
    y = convolve(graph, image(graph, t, 2, 5, 6, 3), 11, t)
    fusion = Fusion(graph, graph.op("HARD_SWISH", graph.op(op, *[y, t[other]][::order], output=t), output=t))
    assert (fusion.kernels, fusion.passes) == ([f"CONV_2D {op} HARD_SWISH"], 1)


def test_an_activation_between_two_transposes_follows_a_convolution():
    graph = GraphBuilder()
    y = graph.op("TRANSPOSE", convolve(graph, image(graph, f32, 1, 1, 6, 4), 5), TO_NCHW)
    fusion = Fusion(graph, graph.op("TRANSPOSE", graph.op("TANH", y), TO_NHWC))
    assert (fusion.kernels, fusion.passes) == (["CONV_2D TRANSPOSE TANH TRANSPOSE"], 1)


def test_attention_reads_and_writes_its_heads_in_place():
    graph = GraphBuilder()
    y = graph.op("BATCH_MATMUL", f32[2, 3, 5, 7], graph.op("TRANSPOSE", f32[2, 7, 3, 20], [0, 2, 1, 3]))
    fusion = Fusion(graph, graph.op("TRANSPOSE", y, [0, 2, 1, 3]))
    assert (fusion.kernels, fusion.passes) == (["TRANSPOSE BATCH_MATMUL TRANSPOSE"], 1)


@pytest.mark.parametrize("floats", ["exact", "fast"])
@pytest.mark.parametrize(("queries", "adj_y"), [(1, True), (9, True), (2, False)])
def test_shared_keys_are_scaled_as_the_product_reads_them(floats, queries, adj_y):
    graph = GraphBuilder()
    keys = graph.op("RESHAPE", graph.op("BROADCAST_TO", f32[2, 1, 19, 19], [2, 3, 19, 19]), [6, 19, 19])
    y = graph.op("BATCH_MATMUL", f32[6, queries, 19], graph.op("MUL", keys, 0.3), adj_y=adj_y)
    fusion = Fusion(graph, y, floats=floats)
    assert (fusion.kernels, fusion.passes) == (["BROADCAST_TO RESHAPE MUL BATCH_MATMUL"], 1)


def test_a_factor_is_applied_before_a_product_whose_sums_would_overflow():
    graph = GraphBuilder()
    graph.output(graph.op("BATCH_MATMUL", graph.op("MUL", f32[1, 2], 0.125), f32[2, 1]))
    compiled = Interpreter(model_content=graph.to_bytes(), target="jit", floats="fast")
    (y,) = compiled.run(np.float32([[2e19, 0]]), np.float32([[2e19], [0]]))
    assert y.item() == pytest.approx(5e37)


@both_types
@pytest.mark.parametrize("axis", [0, 2, 3])
def test_each_branch_writes_its_part_of_a_concatenation(t, axis):
    graph = GraphBuilder()
    x = image(graph, t, 2, 4, 5, 18)
    branches = (
        graph.op("RELU", convolve(graph, x, 18, t), output=t),
        graph.op("MAX_POOL_2D", x, filter_height=2, filter_width=2),
        graph.op("RESIZE_BILINEAR", t[2, 3, 3, 18], [4, 5]),
    )
    fusion = Fusion(graph, graph.op("CONCATENATION", *branches, axis=axis))
    assert (fusion.kernels, fusion.passes) == (["CONV_2D RELU MAX_POOL_2D RESIZE_BILINEAR CONCATENATION"], 3)


@pytest.mark.parametrize("type", [i8, i4], ids=["8 bits", "4 bits"])
def test_dynamic_range_products_write_their_parts(type):
    graph = GraphBuilder()
    x = graph.input("x", f32[3, 64])
    branches = [graph.op("FULLY_CONNECTED", x, type.symmetric(values(n, 64), 0)) for n in (20, 7)]
    fusion = Fusion(graph, graph.op("CONCATENATION", *branches, axis=1))
    assert fusion.kernels == ["FULLY_CONNECTED FULLY_CONNECTED CONCATENATION"]


def test_winograd_has_a_store_map():
    graph = GraphBuilder()
    y = graph.op("MUL", convolve(graph, image(graph, f32, 1, 9, 10, 32), 32), 0.1)
    fusion = Fusion(graph, graph.op("TRANSPOSE", y, [0, 2, 1, 3]), floats="fast")
    assert (fusion.kernels, fusion.passes) == (["CONV_2D MUL TRANSPOSE"], 3)


def test_a_concatenation_of_many_parts_takes_no_heads():
    graph = GraphBuilder()
    x = graph.input("x", f32[2, 4])
    branches = [graph.op("FULLY_CONNECTED", x, weights(f32, 4, 4)) for _ in range(17)]
    assert Fusion(graph, graph.op("CONCATENATION", *branches, axis=1)).passes == 2 * 17


def test_a_transposition_of_channels_stays_a_blocked_copy():
    graph = GraphBuilder()
    y = graph.op("TRANSPOSE", convolve(graph, image(graph, f32, 1, 4, 5, 3), 9), TO_NCHW)
    fusion = Fusion(graph, graph.op("RELU", y))
    assert (fusion.kernels, fusion.passes) == (["CONV_2D RELU", "TRANSPOSE"], 2)
    assert fusion.reasons[0] == "its reader would store its channels apart, as in NCHW"


def test_a_residual_stream_is_stored_in_the_order_of_its_convolutions():
    graph = GraphBuilder()
    stream = graph.op("TRANSPOSE", f32[1, 4, 5, 9], TO_NCHW)
    streams = []
    for _ in range(3):
        y = convolve(graph, graph.op("TRANSPOSE", stream, TO_NHWC), 9)
        streams.append(stream := graph.op("ADD", stream, graph.op("TRANSPOSE", y, TO_NCHW)))
    fusion = Fusion(graph, graph.op("TRANSPOSE", stream, TO_NHWC))
    assert fusion.passes == 3
    with pytest.raises(ValueError, match="preserve_all_tensors"):  # it must not be read in the wrong order
        fusion.interpreter.get_tensor(fusion.interpreter.nodes[-2].inputs[0])


def test_terms_go_to_the_product_before_them_rather_than_the_reduction_after():
    graph = GraphBuilder()
    y = graph.op("ABS", convolve(graph, image(graph, f32, 2, 4, 5, 3), 9))
    y = graph.op("SQRT", graph.op("MEAN", graph.op("TRANSPOSE", y, TO_NCHW), [2, 3]))
    assert Fusion(graph, y).kernels == ["CONV_2D ABS", "TRANSPOSE MEAN SQRT"]


def test_a_reduction_has_a_prologue_and_an_epilogue():
    graph = GraphBuilder()
    y = graph.op("MEAN", graph.op("SQUARED_DIFFERENCE", f32[5, 9], f32[5, 1]), [1])
    fusion = Fusion(graph, graph.op("RSQRT", graph.op("ADD", y, 1e-5)))
    assert (fusion.kernels, fusion.passes) == (["SQUARED_DIFFERENCE MEAN ADD RSQRT"], 1)


def test_a_fused_kernel_waits_for_its_later_operands():
    graph = GraphBuilder()
    x = graph.op("SOFTMAX", f32[3, 8])
    y = graph.op("FULLY_CONNECTED", x, weights(f32, 8, 8))
    other = graph.op("SOFTMAX", x)  # would be the last reader of x, and overwrite it
    assert Fusion(graph, graph.op("DIV", y, other)).kernels == ["SOFTMAX", "SOFTMAX", "FULLY_CONNECTED DIV"]


def test_a_tensor_that_is_needed_elsewhere_is_stored():
    graph = GraphBuilder()
    shown = graph.op("NEG", f32[7])
    shared = graph.op("RELU", shown)
    fusion = Fusion(graph, shown, graph.op("NEG", shared), graph.op("SOFTMAX", graph.op("ABS", shared)))
    assert fusion.kernels == ["NEG", "RELU", "NEG", "ABS", "SOFTMAX"]
    assert fusion.reasons[:2] == ["it is an output or a state", "it has several readers"]
    assert fusion.reasons[3] == "a reader takes it only from memory"


def test_a_value_that_its_reader_broadcasts_is_computed_once():
    graph = GraphBuilder()
    fusion = Fusion(graph, graph.op("MUL", graph.op("ABS", f32[4, 1]), f32[4, 6]))
    assert fusion.kernels == ["ABS", "MUL"]
    assert "broadcasts" in fusion.reasons[0]


def test_terms_after_a_single_channel_get_whole_vectors_in_a_pass_of_their_own():
    graph = GraphBuilder()
    fusion = Fusion(graph, graph.op("TANH", convolve(graph, image(graph, f32, 1, 9, 9, 3), 1)))
    assert fusion.kernels == ["CONV_2D", "TANH"]
    assert "too short" in fusion.reasons[0]


def test_a_long_chain_is_cut():
    graph = GraphBuilder()
    y = graph.input("x", f32[5])
    for _ in range(40):
        y = graph.op("ADD", y, 1.0)
    assert [kernel.count("ADD") for kernel in Fusion(graph, y).kernels] == [16, 24]


def test_the_work_is_linear_when_many_readers_share_many_layouts(monkeypatch):
    checks, check = [], Rewrite.checked
    monkeypatch.setattr(Rewrite, "checked", lambda *x: checks.append(1) or check(*x))
    graph = GraphBuilder()
    y = graph.input("x", f32[2, 3])
    for _ in range(100):
        y = graph.op("TRANSPOSE", y, [1, 0])
    Fusion(graph, *(graph.op("NEG", y) for _ in range(100)))
    assert 0 < len(checks) < 400

import numpy as np
import pytest
from oracle import assert_same

from oneop import GraphBuilder, Interpreter, f32, i8
from oneop.kernels.machine.host import has_jit

pytestmark = pytest.mark.skipif(not has_jit(), reason="llvmlite is not installed")
SPATIAL = [[0, 0], [1, 2], [2, 0], [0, 0]]
both_types = pytest.mark.parametrize("t", [f32, i8.range(-2, 3)], ids=["float", "int8"])


def values(*shape):
    return np.random.default_rng(sum(shape)).normal(0, 0.5, shape)


def weights(t, *shape, axis=0):
    return f32.constant(values(*shape)) if t is f32 else i8.symmetric(values(*shape), axis)


def fused_into(graph, *outputs):
    """Which kernel computes each operator, after checking the results against the reference target."""
    graph.output(*outputs)
    inputs = [wire.spec.encode(values(*wire.spec.shape)) for wire in graph.inputs]
    compiled, plain = (Interpreter(model_content=graph.to_bytes(), target=t) for t in ("jit", "reference"))
    for _ in range(2):
        assert_same(compiled.run(*inputs), plain.run(*inputs))
    return [node.fused_into for node in compiled.nodes]


@both_types
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(
    ("op", "shape", "axis"),
    [("CONV_2D", (9, 3, 2, 5), 0), ("CONV_2D", (9, 1, 1, 5), 0), ("DEPTHWISE_CONV_2D", (1, 3, 3, 5), 3)],
)
def test_padding_goes_into_the_convolution(t, padding, op, shape, axis):
    graph = GraphBuilder()
    padded = graph.op("PAD", t[2, 6, 7, 5], SPATIAL)
    y = graph.op(op, padded, weights(t, *shape, axis=axis), padding=padding, stride=(2, 1))
    assert fused_into(graph, y) == [1, 1]


@pytest.mark.parametrize(("paddings", "fill"), [(SPATIAL, 1.0), ([[0, 0], [0, 0], [0, 0], [0, 1]], 0.0)])
def test_other_padding_stays(paddings, fill):
    graph = GraphBuilder()
    padded = graph.op("PADV2", f32[1, 4, 4, 3], paddings, fill)
    y = graph.op("CONV_2D", padded, weights(f32, 2, 3, 3, padded.spec.shape[3]))
    assert fused_into(graph, y) == [None, None]


@both_types
@pytest.mark.parametrize(
    ("op", "other"),
    [("ADD", (2, 5, 6, 11)), ("SUB", (11,)), ("MUL", (2, 1, 1, 11)), ("SUB", (5, 1, 1)), ("ADD", ())],
    ids=str,
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_residual_and_an_activation_follow_a_convolution(t, op, other, order):
    graph = GraphBuilder()
    y = graph.op("CONV_2D", t[2, 5, 6, 3], weights(t, 11, 3, 3, 3))
    y = graph.op("HARD_SWISH", graph.op(op, *[y, t[other]][::order]))
    assert fused_into(graph, y) == [0, 0, 0]


def test_an_activation_between_two_transposes_follows_a_convolution():
    graph = GraphBuilder()
    y = graph.op("TRANSPOSE", graph.op("CONV_2D", f32[1, 1, 6, 4], weights(f32, 5, 1, 3, 4)), [0, 3, 1, 2])
    assert fused_into(graph, graph.op("TRANSPOSE", graph.op("TANH", y), [0, 2, 3, 1])) == [0, 0, 0, 0]


def test_a_factor_is_applied_before_a_product_whose_sums_would_overflow():
    graph = GraphBuilder()
    graph.output(graph.op("BATCH_MATMUL", graph.op("MUL", f32[1, 2], 0.125), f32[2, 1]))
    compiled = Interpreter(model_content=graph.to_bytes(), target="jit", floats="fast")
    (y,) = compiled.run(np.float32([[2e19, 0]]), np.float32([[2e19], [0]]))
    assert y.item() == pytest.approx(5e37)


def test_a_fused_kernel_waits_for_its_later_operands():
    graph = GraphBuilder()
    x = graph.op("SOFTMAX", f32[3, 8])
    y = graph.op("FULLY_CONNECTED", x, weights(f32, 8, 8))
    other = graph.op("SOFTMAX", x)  # would be the last reader of x, and overwrite it
    assert fused_into(graph, graph.op("DIV", y, other)) == [None, 1, None, 1]


def test_a_tensor_that_is_needed_elsewhere_is_stored():
    graph = GraphBuilder()
    shown = graph.op("NEG", f32[7])
    shared = graph.op("RELU", shown)
    assert fused_into(graph, shown, graph.op("SOFTMAX", shared), graph.op("ABS", shared)) == [None] * 4


def test_a_follower_that_broadcasts_its_input_runs_by_itself():
    graph = GraphBuilder()
    assert fused_into(graph, graph.op("MUL", graph.op("ABS", f32[4, 1]), f32[4, 6])) == [None, None]


def test_a_long_chain_is_cut():
    graph = GraphBuilder()
    y = graph.input("x", f32[5])
    for _ in range(40):
        y = graph.op("ADD", y, 1.0)
    assert 1 < len(set(fused_into(graph, y))) < 10

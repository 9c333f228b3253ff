"""The profiles of LiteRT's tuned kernels, against those kernels and across the targets."""

from functools import partial

import numpy as np
import pytest
from bench import needs
from oracle import assert_same, litert, needs_followed_build, run
from searching import assert_same_bits, over, searched

from oneop import GraphBuilder, Interpreter, SingleOpModel, f32, i8, i16, i32, u8
from oneop.kernels.machine.host import has_jit
from oneop.testing import check, diff
from oneop.testing.generate.search.registry import generated_forms

MODES = {"xnnpack": "AUTO", "litert-optimized": "BUILTIN_WITHOUT_DEFAULT_DELEGATES"}
pytestmark = pytest.mark.parametrize("profile", MODES)
X86 = needs_followed_build("have tuned kernels that round otherwise")
JIT = pytest.mark.skipif(not has_jit(), reason="llvmlite is not installed")

LAYERS = ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"]
OWN_ARITHMETIC = ["ADD", "SUB", "MUL", "MEAN", "SUM", "SOFTMAX", "QUANTIZE", "DEQUANTIZE", "RESIZE_BILINEAR"]
POOLS = ["AVERAGE_POOL_2D", "MAX_POOL_2D"]
RECTIFIERS = ["RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "LEAKY_RELU", "PRELU"]
CURVES = ["LOGISTIC", "TANH", "ELU", "GELU", "HARD_SWISH", "LOG_SOFTMAX"]


def forms(ops, *specs):
    return [(op, t) for op, t in generated_forms() if str(op) in ops and t in [x.type for x in specs]]


FLOATS = forms(["QUANTIZE", "HARD_SWISH"], f32)
# The profile `xnnpack` must give what LiteRT's own kernels give for these.
LEFT_BY_XNNPACK = (
    forms(["AVERAGE_POOL_2D", "GELU", "HARD_SWISH", "LOG_SOFTMAX", "PRELU", "SOFTMAX", *RECTIFIERS[:4]], i8)
    + forms(["DEPTHWISE_CONV_2D", "SOFTMAX"], u8)
    + forms(["ADD", "SUM", "LOGISTIC", "TANH"], i16)
)


@X86
@needs("litert")
@over(
    forms(LAYERS + OWN_ARITHMETIC + POOLS + RECTIFIERS + CURVES, i8)
    + forms([*OWN_ARITHMETIC, "CONV_2D", "DEPTHWISE_CONV_2D"], u8)
    + forms(["ADD", "SUM", "LOGISTIC", "TANH"], i16)
    + FLOATS
)
def test_check_passes_on_the_runtime(op, type, profile):
    runtime = "litert-optimized" if (op, type) in LEFT_BY_XNNPACK else profile
    verdict = check(op, type, runtime, rounding=profile, cases=20, tolerance=0)
    assert verdict.status == "passed", verdict


@X86
@needs("litert")
@pytest.mark.parametrize("axes", [[2, 1], [1, -2], [2, 1, 1, -3]], ids=str)
def test_the_mean_of_an_image_however_its_axes_are_written(axes, profile):
    x = np.random.default_rng(0).integers(-128, 128, (9, 2, 3, 19), np.int8)
    mean = partial(SingleOpModel, "MEAN", i8.quantized(0.125, -9)[x.shape], axes, keep_dims=True)
    ours, theirs = (mean(output=i8.quantized(0.2, 3), **{how: profile})(x) for how in ("rounding", "target"))
    np.testing.assert_array_equal(ours.raw, theirs.raw)


@JIT
@over(forms(OWN_ARITHMETIC + LAYERS, i8) + forms(["SOFTMAX", "RESIZE_BILINEAR"], u8) + FLOATS)
def test_the_jit_target_equals_the_reference(op, type, profile):
    for recipe in searched(op, type, 1 if str(op) in LAYERS else 4):
        compiled, plain = (recipe.model(target=name, rounding=profile) for name in ("jit", "reference"))
        assert_same_bits(run(compiled.interpreter, recipe.inputs), run(plain.interpreter, recipe.inputs))


def segmenter():
    """Each of its operators has arithmetic of its own in a profile."""
    graph, t, rng = GraphBuilder(), i8.range(-3, 4), np.random.default_rng(0)
    x = graph.op("HARD_SWISH", graph.input("x", f32[1, 6, 6, 16]))
    x = graph.op("QUANTIZE", x, output=i8.range(-1, 3))
    weights, bias = i8.symmetric(rng.normal(size=(16, 3, 3, 16)) / 8, 0), i32.constant([0.1] * 16)
    y = graph.op("CONV_2D", x, weights, bias, output=t)
    y = graph.op("LEAKY_RELU", y, alpha=0.3, output=i8.range(-1, 4))
    gate = graph.op("MEAN", y, [1, 2], keep_dims=True, output=i8.range(-1, 2))
    y = graph.op("ADD", x, graph.op("MUL", y, gate, output=t), output=i8.range(-2, 5))
    y = graph.op("RESIZE_BILINEAR", y, [17, 13], half_pixel_centers=True)
    graph.output(graph.op("SOFTMAX", y))
    return graph.to_bytes()


@X86
def test_a_network_has_the_runtimes_codes_and_is_compiled(profile, target):
    content, inputs = segmenter(), [np.random.default_rng(1).normal(size=(1, 6, 6, 16)).astype(np.float32)]
    ours = Interpreter(model_content=content, rounding=profile, target=target)
    assert_same(run(ours, inputs), run(litert(content, MODES[profile]), inputs))
    assert {node.target for node in ours.nodes} == {target}


@X86
@needs("litert")
def test_diff_suggests_the_profile(profile):
    content = segmenter()
    assert diff(content, profile, runs=3).profile == profile
    assert diff(content, profile, runs=3, rounding=profile).status == "equal"

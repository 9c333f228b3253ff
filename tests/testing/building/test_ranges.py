import numpy as np
import pytest
from oracle import assert_like_litert

from oneop import Error, GraphBuilder, SingleOpModel, UsageError, f16, f32, i4, i8, i16, i32, near, u8
from oneop.kernels import registry
from oneop.schema.enums import Op
from oneop.testing.generate.search import cases
from oneop.testing.generate.search.registry import generated_forms

Q = i8.range(-1, 1)


def held(result):
    """The real values of the least and the greatest code."""
    codes = np.iinfo(result.raw.dtype)
    return result.quantization.dequantize(np.array([codes.min, codes.max])).tolist()


@pytest.mark.parametrize("t", [i8, u8, i16], ids=str)
def test_a_sum_is_not_saturated(t):
    q = t.range(-1, 1)
    add = SingleOpModel("ADD", q[3], q[3])
    assert add([1, 0.5, -1], [1, 0.25, -1]) == near([2, 0.75, -2], steps=2)
    assert_like_litert(add, [1, 0.5, -1], [1, 0.25, -1])


def test_litert_takes_a_16_bit_sum_of_power_of_two_scales():
    q = i16.quantized(2**-15)
    assert_like_litert(SingleOpModel("ADD", q[2], q[2]), [0.9, -0.5], [0.9, 0.25])


def test_the_range_of_a_layer_is_reached_by_its_worst_input():
    weights = i8.symmetric([[1, -2, 3], [0.5, 0.5, 0]], axis=0)
    dense = SingleOpModel("FULLY_CONNECTED", Q[2, 3], weights, i32.constant([4, -3]))
    y = dense([[1, -1, 1], [-1, -1, 0]])
    assert y == near([10, -3, 5, -4], steps=2)
    assert held(y) == pytest.approx([-4, 10], abs=0.1)


def test_an_activation_narrows_the_range():
    q = i8.range(-8, 8)
    assert held(SingleOpModel("MUL", q[1], q[1], activation="RELU_N1_TO_1")([1], [1])) == pytest.approx(
        [-1, 1], abs=0.01
    )


@pytest.mark.parametrize("t", [i8, u8], ids=str)
def test_negated_codes_get_a_mirrored_range(t):
    assert SingleOpModel("NEG", t.range(-1, 3)[2])([-0.5, 2.5]) == near([0.5, -2.5])


def test_a_range_that_serves_is_kept():
    assert SingleOpModel("LEAKY_RELU", Q[1])([0.5]).quantization == Q.quantization


@pytest.mark.parametrize(
    "arguments",
    [("SUM", Q[None], [0]), ("EXP", i8.range(-200, 200)[1]), ("FULLY_CONNECTED", Q[1, 1], Q[1, 1], i32[1])],
)
def test_results_with_no_bound_need_a_range(arguments):
    with pytest.raises(UsageError, match=r"no range holds .* output=i8\.range"):
        SingleOpModel(*arguments)
    SingleOpModel(*arguments, output=Q)


@pytest.mark.parametrize(
    "form", [form for form in generated_forms() if form[1] == i8.type], ids=lambda form: str(form[0])
)
def test_no_operator_saturates_without_a_range(form):
    """A range four times as wide must show no larger result."""
    for recipe in cases(*form, count=2, max_bytes=1000):
        options = {name: x for name, x in recipe.options.items() if name != "output"}
        if recipe.op == Op.SVDF:  # which leaves its activation to the output's range
            options["activation"] = "NONE"
        try:
            y = SingleOpModel(recipe.op, *recipe.operands, **options)(*recipe.inputs)
            if isinstance(y, tuple) or y.quantization is None or registry.definition(recipe.op).calls:
                continue
            step = float(y.quantization.scales[0])
            z = SingleOpModel(recipe.op, *recipe.operands, **options, output=i8.quantized(4 * step))(
                *recipe.inputs
            )
        except Error:  # it has no bound, or its range is dictated
            continue
        ours, wide, at_an_end = np.asarray(y), np.asarray(z), np.isin(y.raw, [-128, 127])
        agrees = abs(ours - wide) <= 6 * step
        rescales = agrees[~at_an_end].all() and not np.array_equal(y.raw, z.raw)  # some only move codes
        is_pole = np.isin(z.raw, [-128, 127]) & (recipe.op in (Op.LOG, Op.RSQRT))
        assert not rescales or (agrees | is_pole).all(), recipe


def test_a_graph_does_not_saturate():
    graph = GraphBuilder()
    x = graph.input("x", Q[1])
    y = graph.op("ADD", graph.op("ADD", x, x), x)
    assert y.spec.quantization.dequantize(np.array(127)) == pytest.approx(3, abs=0.05)


def test_a_graph_refuses_worst_cases_that_compound():
    weights = i8.symmetric(np.random.default_rng(0).normal(size=(64, 64)) / 8)
    graph = GraphBuilder()
    first = graph.op("RELU", graph.op("FULLY_CONNECTED", Q[1, 64], weights))
    with pytest.raises(UsageError, match="64 times too wide"):
        graph.op("FULLY_CONNECTED", first, weights)
    graph.op("FULLY_CONNECTED", graph.op("FULLY_CONNECTED", first, weights, output=Q), weights)


@pytest.mark.parametrize(
    "constant",
    [
        Q.constant([1.1]),
        i8.quantized([1, 0.01]).constant([2, 2]),
        i4.quantized(1).constant([-8]),
        i32.quantized(1e-8).constant([100]),
        f16.constant([1e6]),
        f32.constant([1e39]),
    ],
    ids=str,
)
def test_no_constant_is_clipped(constant):
    with pytest.raises(UsageError, match=r"'w' is .* cannot hold .* which would become"):
        GraphBuilder().constant("w", constant)


@pytest.mark.parametrize("t", [i8, u8, i16, i4], ids=str)
def test_the_ends_of_a_range_are_not_clipped(t):
    for ends in (-1, 1), (-0.3, 7), (0, 6):
        assert GraphBuilder().constant("w", t.range(*ends).constant(ends)).spec.values == ends


def test_a_bias_must_fit_its_derived_scale():
    q = i8.quantized(1e-4)
    with pytest.raises(UsageError, match="cannot hold 100"):
        SingleOpModel("FULLY_CONNECTED", q[1, 1], q.constant([[0]]), [100], output=i8.quantized(1))

import re

import numpy as np
import pytest
from quantized_pairs import RUNS, SAMPLES, by_name, network, weights

from oneop import GraphBuilder, UsageError, f32, i8, i16, i32
from oneop.testing import quantization_error

WIDE, UNIT = i8.range(-5, 5), i8.range(-1, 1)
SCORES = np.random.default_rng(0).uniform(-1, 1, (3, 8, 8)).astype(np.float32)


def attention(is_int8, floats=(), blocks=1):
    """Blocks of a mask on constants, its ADD, a SOFTMAX and a product. `floats` names those left in float."""
    graph = GraphBuilder()
    x = graph.input("x", (UNIT if is_int8 else f32)[8, 8])
    specs = {x.index: UNIT if is_int8 else f32}

    def op(name, kind, spec, *operands):
        spec = spec if is_int8 and name not in floats else f32
        given, codes = [], {"y": i8.range(0, 1), "shares": WIDE}.get(name, UNIT)
        for each in operands:
            if hasattr(each, "index") and (specs[each.index] is f32) != (spec is f32):
                each = (
                    graph.op("DEQUANTIZE", each) if spec is f32 else graph.op("QUANTIZE", each, output=codes)
                )
            given.append(each(spec) if callable(each) else each)
        result = graph.op(kind, *given, name=f"block{block}/{name}", **{"output": spec} if spec else {})
        specs[result.index] = spec
        return result

    for block in range(blocks):  # noqa: B007
        values = (lambda t: t.constant([0.0])), (lambda t: t.constant([-3e38 if t is f32 else -1.0]))
        mask = op("mask", "SELECT_V2", UNIT, np.tri(8, dtype=bool), *values)
        shares = op("shares", "SOFTMAX", None, op("masked", "ADD", WIDE, x, mask))
        x = op("y", "BATCH_MATMUL", UNIT, shares, x)
    graph.output(x)
    return graph


def names(fix):
    return [move.name for move in fix.moves]


def test_layers_that_gain_only_together_are_found():
    fix = quantization_error(attention(True), attention(False), SCORES).fix
    assert sorted(names(fix)) == ["block0/mask", "block0/masked", "block0/shares"]
    assert fix.before < 12 < 30 < fix.snr
    assert sum(step.gain for step in fix.steps) == pytest.approx(fix.snr - fix.before)
    by_hand = attention(True, floats=["mask", "masked", "shares"])
    (output,) = quantization_error(by_hand, attention(False), SCORES, budget=0).outputs
    assert output.accumulated_snr == pytest.approx(fix.snr, abs=2)


def test_a_ruined_mask_is_blamed_where_it_is_made():
    layers = by_name(quantization_error(attention(True, ["masked", "shares"]), attention(False), SCORES))
    assert (layers["block0/mask"].cause, layers["block0/masked"].cause) == ("mask", "inherited")
    assert layers["block0/masked"].inherits_from == layers["block0/mask"].tensor


def test_a_range_that_holds_the_mask_rounds_the_scores_away():
    model, reference = GraphBuilder(), GraphBuilder()
    for graph, x, wide in (model, UNIT, i8.range(-1e4, 0)), (reference, f32, f32):
        mask = wide.constant(np.where(np.tri(8), 0, -1e4))
        graph.output(graph.op("SOFTMAX", graph.op("ADD", x[8, 8], mask, output=wide)))
    worst = quantization_error(model, reference, SCORES - 0.5 * (SCORES > 0)).worst[0]
    assert (worst.op, worst.cause, "rounded away" in worst.explanation) == ("ADD", "mask", True)


def test_the_budget_is_kept_when_it_cannot_cover_each_layer():
    model, reference, calls = attention(True, blocks=12), attention(False, blocks=12), []
    fix = quantization_error(model, reference, SCORES[0], budget=40, progress=lambda: calls.append(0)).fix
    assert len(calls) - 48 == fix.runs <= 40
    assert fix.snr > fix.before + 10
    assert len(fix.moves) < 48


def test_the_ranking_is_by_the_effect_on_the_outputs():
    def model(x, faint, strong, matrix):
        graph = GraphBuilder()
        x = graph.input("x", x[4, 16])
        a = graph.op("FULLY_CONNECTED", x, matrix(weights()[0] / 100), output=faint, name="faint")
        b = graph.op("FULLY_CONNECTED", x, matrix(weights()[1]), output=strong, name="strong")
        graph.output(graph.op("ADD", a, b, output=f32 if faint is f32 else i8.range(-2.5, 2.5)))
        return graph

    pair = (
        model(UNIT, i8.range(-1e-3, 1e-3), i8.range(-1.2, 1.2), i8.symmetric),
        model(f32, f32, f32, f32.constant),
    )
    assert quantization_error(*pair, SAMPLES, budget=0).worst[0].name == "faint"
    assert quantization_error(*pair, SAMPLES).worst[0].name == "strong"


def test_16_bits_are_chosen_where_they_do_and_cost_what_they_add():
    fix = quantization_error(network(i8, b=80), network(), runs=RUNS).fix
    assert [(move.name, move.precision) for move in fix.moves] == [("b", "int16"), ("sum", "int16")]
    assert fix.snr > 28
    assert [sum(getattr(x, cost) for x in fix.steps) for cost in ("constant_bytes", "activation_bytes")] == [
        0,
        128,
    ]


def test_clipping_needs_float_whose_weights_cost_three_bytes_each():
    fix = quantization_error(network(i8, b=0.3), network(), runs=RUNS).fix
    assert {move.name: move.precision for move in fix.moves}["b"] == "float32"
    assert sum(step.constant_bytes for step in fix.steps) == 3 * 16 * 16


def test_the_gate_is_also_the_goal():
    report = quantization_error(network(i8), network(), runs=RUNS, min_snr=33)
    assert (report.status, report.below, report.fix.snr >= 33) == ("below", report.outputs, True)
    assert quantization_error(network(i8), network(), runs=RUNS, min_snr=20, budget=0).status == "measured"


def applied(recipe, name, operation):
    """The last entry that matches an operator, as the quantizer chooses it."""
    return [x for x in recipe if re.search(x["regex"], f"{name};") and x["operation"] in ("*", operation)][-1]


def test_the_recipe_goes_by_the_names_in_the_float_model():
    recipe = quantization_error(network(i8, b=80), network(prefix="a.[0]/"), runs=RUNS).recipe()
    bits = {
        name: applied(recipe, name, "ADD")["op_config"]["activation_tensor_config"]["num_bits"]
        for name in ("a.[0]/sum", "a.[0]/sum1", "ax[0]/sum", "a.[0]/c")
    }
    assert list(bits.values()) == [16, 8, 8, 8]


def test_the_recipe_keeps_an_earlier_fix_and_the_type_of_the_output():
    recipe = quantization_error(attention(True, ["mask"]), attention(False), SCORES).recipe()
    assert applied(recipe, "block0/mask", "SELECT_V2")["algorithm_key"] == "no_quantize"
    recipe = quantization_error(network(i8, sum=0.3), network(), runs=RUNS).recipe()
    assert applied(recipe, "y", "FULLY_CONNECTED")["algorithm_key"] == "no_quantize"
    assert applied(recipe, "y", "OUTPUT")["regex"] == ".*"


def test_what_stops_a_search_or_a_recipe_is_named():
    report = quantization_error(network(i8, b=80), network(i16))
    assert (report.fix, report.worst[0].effect_snr < 20) == (None, True)
    with pytest.raises(UsageError, match="needs the float original"):
        report.recipe()
    assert "a budget of at least" in str(quantization_error(network(i8), network(), budget=3))
    nameless = network().build()
    for tensor in nameless.subgraphs[0].tensors:
        tensor.name = ""
    with pytest.raises(UsageError, match="no unique one for op"):
        quantization_error(network(i8, b=80), nameless).recipe()


@pytest.mark.parametrize(("size", "precision"), [(0.1, "int16"), (1e-4, "float32")])
def test_a_bias_that_the_quantizer_would_saturate_stays_out_of_16_bits(size, precision):
    def model(x, hidden, y, matrix, bias):
        graph = GraphBuilder()
        operands = x[4, 16], matrix(weights()[0] * size), bias.constant(np.linspace(-1, 1, 16))
        total = graph.op("FULLY_CONNECTED", *operands, output=hidden)
        graph.output(graph.op("ADD", total, total, output=y))
        return graph

    int8 = model(UNIT, i8.range(-40, 40), i8.range(-2.5, 2.5), i8.symmetric, i32)
    fix = quantization_error(int8, model(f32, f32, f32, f32.constant, f32), SAMPLES).fix
    assert (fix.moves[0].op, fix.moves[0].precision) == ("FULLY_CONNECTED", precision)


def test_a_fix_that_was_found_on_one_input_is_measured_on_all():
    samples = SCORES * np.float32([0.2, 1, 1])[:, None, None]
    report = quantization_error(attention(True), attention(False), samples, budget=60)
    whole = quantization_error(attention(True), attention(False), samples).fix
    assert (report.fix.searched, report.fix.samples, whole.searched) == (1, 3, 3)
    assert report.fix.before == pytest.approx(report.outputs[0].accumulated_snr)
    assert report.fix.ceiling == pytest.approx(whole.ceiling)
    by_hand = attention(True, floats=[name.partition("/")[2] for name in names(report.fix)])
    (output,) = quantization_error(by_hand, attention(False), samples, budget=0).outputs
    assert output.accumulated_snr == pytest.approx(report.fix.snr, abs=2)


def test_no_layer_is_moved_for_nothing_when_the_gate_is_out_of_reach():
    report = quantization_error(network(i8), network(), SAMPLES * 255, min_snr=20)
    assert (report.status, report.fix.steps) == ("below", [])


def test_an_exact_layer_is_not_said_to_be_amplified():
    model, reference = GraphBuilder(), GraphBuilder()
    for graph, x, narrow in (model, UNIT, i8.range(-0.2, 0.2)), (reference, f32, f32):
        flat = graph.op("RESHAPE", x[4, 4], [16], name="flat")
        graph.output(graph.op("ADD", flat, flat, output=narrow))
    report = quantization_error(model, reference)
    assert (by_name(report)["flat"].own_snr, by_name(report)["flat"].explanation) == (np.inf, "")
    assert "Worst row dB" not in report.to_html()  # no layer has the figure

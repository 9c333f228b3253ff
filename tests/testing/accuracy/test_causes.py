import numpy as np
import pytest
from quantized_pairs import RUNS, by_name, network

from oneop import GraphBuilder, SingleOpModel, boolean, f32, i8, i16
from oneop.testing import quantization_error


def test_a_sound_model_has_no_bad_layer():
    report = quantization_error(network(i8), network(), runs=RUNS)
    assert (report.status, report.not_compared()) == ("measured", [])
    assert all(layer.own_snr > 30 and layer.clipped == 0 for layer in report.layers)


@pytest.mark.parametrize("name", ["x", "a", "b", "c", "sum", "y"])
@pytest.mark.parametrize(("limit", "cause"), [(0.3, "clipping"), (80, "wide range")])
def test_one_planted_bad_scale_is_ranked_first(name, limit, cause):
    report = quantization_error(network(i8, **{name: limit}), network(), runs=RUNS)
    first, second = report.worst[:2]
    assert (first.name, first.cause) == (name, cause)
    assert first.own_snr < 15 < 30 < second.own_snr
    assert first.clipped > 0.4 if cause == "clipping" else first.range_used < 0.05
    assert f"1. {first}" in str(report)


def test_readers_of_a_bad_scale_point_to_it_through_a_reshape():
    layers = by_name(quantization_error(network(i8, sum=80), network(), runs=RUNS))
    assert [layers[name].inherits_from for name in ("flat", "y")] == [layers["sum"].tensor] * 2


def test_error_accumulates_in_layers_that_are_sound():
    layer = by_name(quantization_error(network(i8, a=0.3), network(), runs=RUNS))["y"]
    assert layer.accumulated_snr < 10 < 30 < layer.own_snr


def test_a_wrong_scale_on_weights():
    model = network(i8).build()
    graph = model.subgraphs[0]
    graph.tensors[graph.operators[1].inputs[1]].quantization.scale[0] /= 2
    worst = quantization_error(model, network(), runs=RUNS).worst[0]
    assert (worst.name, worst.cause, worst.own_snr) == ("b", "weights", pytest.approx(6, abs=0.2))
    assert "'weights' is 0.5 times the size" in worst.explanation


def test_weights_that_are_dequantized_count_with_their_reader():
    matrix, graph = np.random.default_rng(0).normal(size=(8, 16)), GraphBuilder()
    graph.output(graph.op("FULLY_CONNECTED", f32[4, 16], graph.op("DEQUANTIZE", i8.symmetric(matrix))))
    report = quantization_error(graph, SingleOpModel("FULLY_CONNECTED", f32[4, 16], f32.constant(matrix)))
    (layer,) = report.layers
    assert (layer.cause, layer.explanation[-22:]) == ("weights", "as INT8 with one scale")
    assert "Operators on constants alone (1)" in str(report)


def test_an_operator_that_amplifies_rounding():
    model = SingleOpModel("SUB", *[i8.range(0, 1)[64]] * 2, output=i8.range(-0.02, 0.02))
    x = np.linspace(0.1, 0.9, 64)
    assert (
        quantization_error(model, SingleOpModel("SUB", f32[64], f32[64]), x, x + 0.01).worst[0].cause
        == "sensitive"
    )


def test_two_quantizations():
    report = quantization_error(network(i8, b=80), network(i16), runs=RUNS)
    assert (report.worst[0].name, report.worst[0].cause, report.notes) == ("b", "wide range", [])
    assert "swap the two" in str(quantization_error(network(i16), network(i8)))


def test_an_infinite_mask_that_codes_cannot_hold():
    def masked(spec):
        mask = spec.constant(spec[1].encode([-np.inf]))
        return SingleOpModel("SELECT_V2", boolean[2], spec[2], mask, output=spec)

    (layer,) = quantization_error(masked(i8.range(-1, 1)), masked(f32), [True, False], [0, 0]).worst
    assert (layer.cause, layer.clipped, layer.own_snr) == ("clipping", 0.5, pytest.approx(0, abs=0.01))


def test_a_hybrid_kernel_is_blamed_for_rounding_an_input_with_an_outlier():
    matrix = np.random.default_rng(0).normal(size=(64, 64))
    matrix[:, 0], x = 0, np.linspace(-1, 1, 64)
    model, reference = (
        SingleOpModel("FULLY_CONNECTED", f32[1, 64], w(matrix)) for w in (i8.symmetric, f32.constant)
    )
    assert quantization_error(model, reference, x).worst[0].cause == "weights"
    x[0] = 100
    (layer,) = quantization_error(model, reference, x).worst
    assert (layer.cause, "rounds its float input" in layer.explanation) == ("arithmetic", True)


def test_two_bad_scales_in_a_row_are_both_named():
    report = quantization_error(network(i8, a=0.5, b=0.5), network(), runs=RUNS)
    assert {(x.name, x.cause) for x in report.worst[:2]} == {("a", "clipping"), ("b", "clipping")}


def test_a_result_that_only_rounded_inputs_push_out_of_range_is_not_clipping():
    model = SingleOpModel("RSQRT", i8.range(0, 0.42)[64], output=i8.range(0, 40))
    x = np.float32([0.0008, *np.linspace(0.2, 0.4, 63)])
    layer = quantization_error(model, SingleOpModel("RSQRT", f32[64]), x).layers[-1]
    assert (layer.clipped, layer.cause in ("sensitive", "inherited")) == (0, True)


def test_a_saturated_bias_is_blamed_and_not_the_weights():
    matrix, bias = np.random.default_rng(0).normal(size=(16, 16)) / 100, np.linspace(-1, 1, 16)
    model = SingleOpModel(
        "FULLY_CONNECTED", f32[4, 16], i8.symmetric(matrix), f32.constant(bias.clip(-0.8, 0.8))
    )
    reference = SingleOpModel("FULLY_CONNECTED", f32[4, 16], f32.constant(matrix), f32.constant(bias))
    assert "'bias'" in quantization_error(model, reference).worst[0].explanation

import numpy as np
import pytest
from quantized_pairs import RUNS, SAMPLES, by_name, network, weights

from oneop import GraphBuilder, SingleOpModel, UsageError, f32, i8
from oneop.testing import quantization_error

CODES = i8.range(-4, 4)


def pairs(report):
    return {layer.name: (layer.partner, layer.matched_by) for layer in report.layers}


def chain(spec, prefix, *steps):
    """Each step is an operator, its constants and its options."""
    graph = GraphBuilder()
    x = graph.input("x", spec[4, 16])
    for k, (op, constants, options) in enumerate(steps):
        x = graph.op(op, x, *constants, name=f"{prefix}{k}", **{"output": spec, **options})
    graph.output(x)
    return graph


def dense(k, is_quantized=False, **options):
    return "FULLY_CONNECTED", [i8.symmetric(weights()[k]) if is_quantized else weights()[k]], options


def test_renamed_siblings_are_told_apart_by_their_weights():
    report = quantization_error(network(i8, prefix="q/", flipped=True), network(), runs=RUNS)
    expected = {f"q/{name}": (name, "structure") for name in ("a", "b", "c", "sum", "flat", "y")}
    assert pairs(report) == {"q/x": ("x", "position"), **expected}


def test_a_name_that_moved_to_a_neighbour_is_not_believed():
    model = chain(CODES, "t", dense(0, True), dense(1, True), dense(2, True)).build()
    first, second = (x for x in model.subgraphs[0].tensors if x.name in ("t0", "t1"))
    first.name, second.name = "t1", "t0"
    found = pairs(quantization_error(model, chain(f32, "t", dense(0), dense(1), dense(2))))
    assert (found["t1"], found["t0"], found["t2"]) == (
        ("t0", "structure"),
        ("t1", "structure"),
        ("t2", "name"),
    )


def test_float_ends_are_looked_through():
    steps = ("QUANTIZE", [], {"output": CODES}), dense(0, True, output=CODES), ("DEQUANTIZE", [], {})
    report = quantization_error(chain(f32, "q", *steps), chain(f32, "f", dense(0)), runs=RUNS)
    assert [layer.partner for layer in report.layers] == ["x", "f0", "f0"]
    assert [layer.cause for layer in report.layers][::2] == ["wide range", "inherited"]


def test_an_activation_that_only_one_side_fused():
    relu, fused = ("RELU", [], {}), {"fused_activation_function": "RELU"}
    model, reference = (
        chain(CODES, "q", dense(0, True, **fused), dense(1, True)),
        chain(f32, "f", dense(0), relu, dense(1)),
    )
    report = quantization_error(model, reference, runs=RUNS)
    assert [layer.partner for layer in report.layers] == ["x", "f1", "f2"]
    assert report.not_compared() == ["the reference's op 0 (FULLY_CONNECTED): no partner in the model"]
    model, reference = (
        chain(CODES, "q", dense(0, True), relu, dense(1, True)),
        chain(f32, "f", dense(0, **fused), dense(1)),
    )
    report = quantization_error(model, reference, runs=RUNS)
    assert [layer.partner for layer in report.layers] == ["x", None, "f0", "f1"]
    assert min(layer.own_snr for layer in report.layers if layer.partner) > 25


def test_matching_resumes_after_operators_with_no_partner():
    neg = ("MUL", [i8.symmetric([-1.0])], {})
    model = chain(CODES, "q", neg, neg, dense(0, True), dense(1, True))
    report = quantization_error(model, chain(f32, "f", dense(0), dense(1)), runs=RUNS)
    assert [layer.partner for layer in report.layers] == ["x", None, None, "f0", "f1"]
    assert report.not_compared() == ["op 0 (MUL), op 1 (MUL): no partner in the reference"]
    assert "2 found no partner" in str(report)
    assert by_name(report)["q2"].own_snr > 25
    assert "includes the error of op 1 (MUL)" in by_name(report)["q2"].explanation


def test_inputs_are_paired_by_name_in_any_order():
    def difference(spec, names):
        graph = GraphBuilder()
        inputs = {name: graph.input(name, spec[4, 16]) for name in names}
        graph.output(graph.op("SUB", inputs["a"], inputs["b"], output=spec))
        return graph

    report = quantization_error(difference(CODES, "ab"), difference(f32, "ba"), *SAMPLES[:2])
    assert report.outputs[0].accumulated_snr > 30


def test_other_weights_or_other_operators_are_unrelated():
    retrained = quantization_error(network(i8, seed=5), network())
    assert (retrained.status, "does not resemble" in str(retrained)) == ("unrelated", True)
    other = quantization_error(chain(CODES, "q", dense(0, True)), chain(f32, "f", ("ABS", [], {})))
    assert other.status == "unrelated"


def test_models_that_take_different_inputs_are_refused():
    with pytest.raises(UsageError, match=r"INT8\[4, 16\].*FLOAT32\[2, 16\]"):
        quantization_error(network(i8), network(rows=2))
    with pytest.raises(UsageError, match="cannot be given the same values"):
        quantization_error(network(i8), SingleOpModel("ADD", f32[4, 16], f32[4, 16]))


def test_an_output_with_no_partner_is_incomplete():
    model = chain(CODES, "t", dense(0, True), ("MEAN", [np.int32([0])], {}))
    assert quantization_error(model, chain(f32, "t", dense(0))).status == "incomplete"


def test_a_model_against_itself_is_exact():
    steps = ("QUANTIZE", [], {"output": CODES}), ("QUANTIZE", [], {"output": i8.range(0, 1)})
    report = quantization_error(chain(f32, "a", *steps), chain(f32, "b", *steps))
    assert ([layer.partner for layer in report.layers], report.worst) == (["b0", "b1"], [])

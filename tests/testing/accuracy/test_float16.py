import math

import numpy as np
import pytest
from quantized_pairs import SAMPLES, network, weights

from oneop import GraphBuilder, SingleOpModel, UsageError, f32, i8, i32
from oneop.testing import diff, quantization_error


def half(x):
    return np.asarray(x).astype(np.float16).astype(np.float64)


def normalization(epsilon=1e-3):
    graph = GraphBuilder()
    x = graph.input("x", f32[1, 64])
    total = graph.op("ADD", graph.op("SUM", graph.op("SQUARE", x), [1]), np.float32([epsilon]))
    graph.output(graph.op("MUL", x, graph.op("RSQRT", total)))
    return graph


def measured(model, *inputs):
    return quantization_error(model, "float16", *(np.float32(x) for x in inputs))


def test_the_figures_are_those_of_a_direct_computation():
    report, (a, b, c, y) = measured(network(), SAMPLES), weights()
    hidden = half(half(SAMPLES) @ half(a).T)
    result = half(half(half(hidden @ half(b).T) + half(hidden @ half(c).T)) @ half(y).T)
    exact = SAMPLES @ a.T @ (b + c).T @ y.T
    snr = 10 * np.log10(np.square(exact).sum() / np.square(result - exact).sum())
    (output,) = report.outputs
    assert (report.status, output.accumulated_snr) == ("measured", pytest.approx(snr, abs=0.1))
    assert output.headroom == pytest.approx(math.log2(65504 / np.abs(exact).max()))


def test_an_overflow_that_leaves_no_nan_is_named():
    report = measured(normalization(), np.full((1, 64), 40))
    assert (report.status, list(map(str, report.overflows))) == ("overflows", ["op 1 (SUM)"])
    assert "op 1 (SUM)" in report.summary()[0]
    assert '<a href="#row-2">op 1 (SUM)</a>' in report.to_html()
    assert measured(normalization(), np.full((1, 64), 31)).status == "measured"


def test_an_epsilon_that_rounds_to_zero():
    report = measured(normalization(1e-12), np.full((1, 64), 1e-5))
    assert (report.status, report.layers[1].underflow, report.layers[1].cause) == (
        "overflows",
        1,
        "underflow",
    )
    assert (report.overflows[0].op, "1e-12, rounds to 0" in report.layers[3].explanation) == ("RSQRT", True)


def test_constants_and_inputs_overflow_too():
    (layer,) = measured(SingleOpModel("MINIMUM", f32[2], f32.constant([1e9, 1])), [0, 0]).overflows
    assert "holds 1e+09" in layer.explanation
    assert [x.op for x in measured(SingleOpModel("TANH", f32[2]), [7e4, 0]).overflows] == ["input"]


def test_what_is_infinite_in_float32_is_no_overflow():
    assert measured(SingleOpModel("ADD", f32[2], f32.constant([-np.inf, 1])), [0, 0]).status == "measured"


def test_an_overflow_inside_a_call():
    graph = GraphBuilder()
    graph.output(graph.op("STABLEHLO_COMPOSITE", f32[1, 64], decomposition_subgraph_index=normalization()))
    (layer,) = measured(graph, np.full((1, 64), 40)).overflows
    assert (layer.index, "op 1 (SUM) of a subgraph" in layer.explanation) == (0, True)


def test_refusals():
    with pytest.raises(UsageError, match="give a float model"):
        quantization_error(network(i8), "float16")
    with pytest.raises(UsageError, match="quantization_error"):
        diff(network(), "float16")


def test_the_verdict_names_the_epsilon_that_rounds_to_zero():
    graph = GraphBuilder()
    graph.output(graph.op("RSQRT", graph.op("ADD", graph.op("RELU", f32[64]), np.float32([1e-12]))))
    assert "1e-12, rounds to 0" in quantization_error(graph, "float16").summary()[0]


def test_a_loop_overflows_once_and_only_in_the_results_that_do():
    condition, body, graph = GraphBuilder(), GraphBuilder(), GraphBuilder()
    (i, *_), (k, x, y, z) = (
        [g.input(name, f32[2] if name != "i" else i32[1]) for name in "ixyz"] for g in (condition, body)
    )
    condition.output(condition.op("LESS", i, [6]))
    for result in body.op("ADD", k, [1]), body.op("NEG", x), *(body.op("MUL", v, [10.0]) for v in (y, z)):
        body.output(result)
    calls = {"cond_subgraph_index": condition, "body_subgraph_index": body}
    start = graph.input("x", f32[2])
    results = graph.op("WHILE", np.int32([0]), start, start, start, **calls)
    graph.output(graph.op("ADD", results[1], results[2]))
    report = quantization_error(graph, "float16", np.float32([1, 0.5]))
    assert [layer.tensor for layer in report.overflows] == [result.index for result in results[2:]]
    assert "Then op" not in str(report)

import math

import numpy as np
import pytest
from quantized_pairs import RUNS, SAMPLES, by_name, network, weights
from signed import two_signatures

from oneop import GraphBuilder, Interpreter, SingleOpModel, UsageError, f32, i8, load
from oneop.testing import diff, quantization_error


def snr(values, reference):
    return 10 * np.log10(np.square(reference).sum() / np.square(values - reference).sum())


def test_the_figures_are_those_of_a_direct_computation():
    model, (a, b, c, y) = network(i8, y=1.5), weights()
    total = SAMPLES @ a.T @ (b + c).T
    reference, step = total @ y.T, 1.5 / 127
    interpreter = Interpreter(model_content=model.to_bytes(), target="reference")
    codes = np.array([interpreter.run(np.round(x * 127).astype(np.int8))[0] for x in SAMPLES])
    scale = np.abs(y).max() / 127
    alone = (np.round(total * 127 / 3.5) * 3.5 / 127) @ (np.round(y / scale) * scale).T
    (layer,) = quantization_error(model, network(), runs=RUNS).outputs
    assert layer.accumulated_snr == pytest.approx(snr(codes * step, reference), abs=0.01)
    assert layer.own_snr == pytest.approx(
        snr(np.clip(np.round(alone / step), -128, 127) * step, reference), abs=0.01
    )
    assert layer.clipped == np.mean((reference > 127.5 * step) | (reference < -128.5 * step)) > 0
    assert layer.range_used == (int(codes.max()) - int(codes.min()) + 1) / 256


def test_the_reference_gets_real_values_unrounded_and_codes_dequantized():
    real = by_name(quantization_error(network(i8), network(), SAMPLES[0]))["x"]
    assert real.own_snr == pytest.approx(snr(np.round(SAMPLES[0] * 127) / 127, SAMPLES[0]), abs=0.01)
    report = quantization_error(network(i8), network(), np.round(SAMPLES[0] * 127).astype(np.int8))
    assert (by_name(report)["x"].own_snr, report.outputs[0].accumulated_snr > 25) == (math.inf, True)
    assert "random" not in str(report)


def test_runs_may_differ_in_length():
    model, reference = network(i8, rows=None), network(rows=None)
    report = quantization_error(model, reference, runs=[[SAMPLES[0, :1]], [SAMPLES[0, 1:]]])
    whole = quantization_error(model, reference, SAMPLES[0])
    assert [x.own_snr for x in report.layers] == pytest.approx([x.own_snr for x in whole.layers])


def signed(main, **others):
    main.signature("main")
    for key, graph in others.items():
        main.signature(key, graph)
    return main


def test_every_signature_is_measured():
    model, reference = signed(network(i8), decode=network(i8, b=80)), signed(network(), decode=network())
    report = quantization_error(model, reference, runs=RUNS)
    assert (report.worst[0].signature, report.worst[0].name) == ("decode", "b")
    assert [x.signature for x in report.outputs] == ["main", "decode"]
    assert "Inputs of signature 'decode' were random" in str(report)
    one = quantization_error(model, reference, signature="decode")
    assert (len(one.outputs), one.not_compared()) == (1, ["signature 'main': another was chosen"])


def test_signatures_are_paired_by_key_and_not_by_position():
    reference = network(seed=5)
    reference.signature("decode")
    reference.signature("main", network())
    report = quantization_error(signed(network(i8), decode=network(i8, seed=5)), reference)
    assert [x.accumulated_snr > 25 for x in report.outputs] == [True, True]


def test_a_signature_that_one_model_lacks():
    report = quantization_error(signed(network(i8), decode=network(i8)), signed(network(), other=network()))
    lacking, extra = report.not_compared()
    assert (report.status, extra) == ("incomplete", "signature 'other': only the reference has it")
    assert "the reference: the model has no signature 'decode'" in lacking


def test_a_call_is_said_to_be_measured_as_a_whole():
    report = quantization_error(two_signatures(), two_signatures())
    assert (report.status, report.worst) == ("measured", [])
    assert "the operators inside op 1 (IF)" in report.not_compared()[0]


def test_indices_are_counted():
    model, reference = (SingleOpModel("ARG_MAX", spec[2, 2], 1) for spec in (i8.range(-1, 1), f32))
    (layer,) = quantization_error(model, reference, [[0.5, 0.5001], [0, 1]]).outputs
    assert (layer.differing, layer.own_snr, layer.explanation) == (0.5, None, "1 of 2 values differ")


def test_values_that_are_not_finite_are_never_an_all_clear():
    def root(offset):
        graph = GraphBuilder()
        graph.output(graph.op("SQRT", graph.op("ADD", f32[2], np.float32([offset]))))
        return graph

    assert quantization_error(root(-1), root(1), [0, 3]).outputs[0].accumulated_snr == -math.inf
    assert "NaN or infinite" in quantization_error(root(1), root(-1), [0, 3]).not_compared()[0]


def test_refusals(tmp_path):
    with pytest.raises(UsageError, match="give the quantized model first"):
        quantization_error(network(), network(i8))
    with pytest.raises(UsageError, match="at least one run"):
        quantization_error(network(i8), network(), runs=[])
    with pytest.raises(UsageError, match="a run is a list"):
        quantization_error(network(i8), network(), runs=list(SAMPLES))
    network().save(tmp_path / "float.tflite")
    with pytest.raises(UsageError, match="quantization_error"):
        diff(network(i8), tmp_path / "float.tflite")


def test_the_page_charts_every_layer_and_keeps_names_as_text():
    report = quantization_error(network(i8, prefix="<script>\x1b", b=80), network())
    page = report.to_html()
    assert page.count("<circle") == len(report.layers)
    assert (
        page.count("<script") > 1,
        "&lt;script&gt;\\x1b" in page,
        "http" in page.replace("http-equiv", ""),
    ) == (
        False,
        True,
        False,
    )


def test_an_output_that_is_also_state():
    model = SingleOpModel(
        "CIRCULAR_BUFFER", i8.range(-1, 1)[1, 1, 1, 4], output=i8.range(-1, 1)[1, 3, 1, 4]
    ).to_bytes()
    model = load(model)
    model.subgraphs[0].tensors[model.subgraphs[0].outputs[0]].is_variable = True
    assert quantization_error(model, model, runs=3).outputs[0].own_snr == math.inf


def test_a_stack_is_so_many_runs():
    expected = quantization_error(network(i8), network(), runs=RUNS, budget=0).to_dict()
    assert quantization_error(network(i8), network(), SAMPLES, budget=0).to_dict() == expected
    assert quantization_error(network(i8), network(), runs=SAMPLES, budget=0).to_dict() == expected
    assert (
        quantization_error(network(i8, rows=1), network(rows=1), SAMPLES[0], budget=0).sections[0].runs == 4
    )
    with pytest.raises(UsageError, match=r"different numbers of runs: \[2, 4\]"):
        quantization_error(*[SingleOpModel("ADD", f32[4, 16], f32[4, 16])] * 2, SAMPLES, SAMPLES[:2])


def test_the_worst_row_and_the_top_class():
    x = SAMPLES[0] * np.float32([[1], [1], [0.001], [1]])
    report = quantization_error(
        SingleOpModel("RELU", *[i8.range(-1, 1)[4, 16]], output=i8.range(-1, 1)),
        SingleOpModel("RELU", f32[4, 16]),
        x,
    )
    (output,) = report.outputs
    assert (output.accumulated_snr > 40, output.worst_row, output.worst_row_snr) == (True, [2], 0)
    assert output.top_agreement == 0.75
    assert "0.0 dB in row [2]" in str(report)


def two_outputs(kept=("abs", "neg")):
    graph = GraphBuilder()
    x = graph.input("x", f32[8])
    results = {name: graph.op(name.upper(), x, name=name) for name in ("abs", "neg", "log")}
    for name in kept:
        graph.output(results[name])
    graph.signature("main")
    return graph.build()


@pytest.mark.parametrize("is_float16", [False, True])
def test_an_output_that_is_all_nan_does_not_pass_as_exact(is_float16):
    model = two_outputs(["abs", "log"])
    against = "float16" if is_float16 else model
    report = quantization_error(model, against, -np.ones(8, np.float32), min_snr=20)
    log = by_name(report)["log"]
    assert (report.status, log.accumulated_snr, log.top_agreement) == ("incomplete", None, None)
    report = quantization_error(model, against, np.float32([-1, 1] * 4), min_snr=20)
    assert report.status == "measured"
    assert "some values of op 2 (LOG)" in report.not_compared()[0]


def test_the_gate_needs_every_output_of_the_reference_under_its_name():
    swapped, x = two_outputs(), np.ones(8, np.float32)
    first, second = swapped.signature_defs[0].outputs
    first.name, second.name = second.name, first.name
    for model in two_outputs(["abs"]), swapped:
        assert quantization_error(model, two_outputs(), x).status == "measured"
        report = quantization_error(model, two_outputs(), x, min_snr=20)
        assert (report.status, "does not give" in report.not_compared()[0]) == ("incomplete", True)
    assert quantization_error(two_outputs(["neg", "abs"]), two_outputs(), x, min_snr=20).status == "measured"


def test_the_gate_needs_every_signature_of_the_reference():
    model = two_signatures()
    del model.signature_defs[1]
    assert quantization_error(model, two_signatures()).status == "measured"
    assert quantization_error(model, two_signatures(), min_snr=20).status == "incomplete"

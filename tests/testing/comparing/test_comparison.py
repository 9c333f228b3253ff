import json
import platform
from html.parser import HTMLParser

import numpy as np
import pytest
from bench import needs, network, recurrent

import oneop
from oneop import GraphBuilder, SingleOpModel, UsageError, f16, f32
from oneop.testing import diff


def statuses(report):
    return [finding.status for finding in report.operators]


@needs("litert")
def test_litert_differs_nowhere(target):
    ticks = []
    report = diff(network(), "litert", runs=5, target=target, progress=lambda: ticks.append(1))
    assert (report.status, report.first, statuses(report), len(ticks)) == ("equal", None, ["equal"] * 4, 20)
    assert (report.operators[0].values, report.outputs.status) == (5 * 64, "equal")
    assert diff(recurrent(), "litert", runs=3).status == "equal"


@needs("tflm")
def test_tflm_rounds_a_fully_connected_layer_twice():
    report = diff(network(), "tflm", runs=3)
    assert statuses(report) == ["equal", "equal", "equal", "differs"]
    assert (report.first.op, report.first.rules, report.first.largest) == ("FULLY_CONNECTED", ["double"], 1)
    assert "The profile tflm explains every difference: use --rounding tflm." in str(report)
    assert (report.to_dict()["profile"], report.first.rule_names) == ("tflm", "tflm")
    assert diff(network(), "tflm", runs=3, rounding={"FULLY_CONNECTED": "double"}).status == "equal"


@needs("xnnpack")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="XNNPACK rounds differently on other CPUs")
def test_errors_do_not_pile_up():
    report = diff(network(), "xnnpack", runs=5)
    assert (report.first.index, report.operators[2].status) == (0, "equal")
    assert "float32" in report.first.rules


def test_a_profile_is_not_suggested_if_it_leaves_a_difference(tmp_path):
    graph = network()
    rounding = {"CONV_2D": "single", "FULLY_CONNECTED": "tflm"}
    device = oneop.Interpreter(graph.build(), rounding=rounding, experimental_preserve_all_tensors=True)
    device.run(np.random.default_rng(0).integers(-60, 60, (1, 4, 4, 2), np.int8))
    for name in ("x", "features", "twice", "rows", "scores"):
        device.get_tensor(graph[name].index).tofile(tmp_path / f"{name}.bin")
    report = diff(graph, tmp_path)
    assert (report.profile, statuses(report)) == (None, ["differs", "equal", "equal", "differs"])
    assert "use --rounding CONV_2D=" in str(report)


def test_every_form_of_the_report_says_where_the_wrong_values_lie():
    def short(p, x):
        return np.where(np.arange(130) < 124, -x, x)

    report = diff(SingleOpModel("NEG", f32[1, 2, 2, 130]), short, runs=2)
    assert report.to_dict()["operators"][0]["where"] == "channels from 124 on"
    assert "all in channels from 124 on" in str(report)
    assert "all in channels from 124 on" in report.to_html()


def test_counts_and_histogram_of_a_planted_error():
    def off(parameters, x, sizes):
        return x + np.array([0, 1, 1, -20])

    report = diff(SingleOpModel("RESHAPE", oneop.i32[4], [4]), off, runs=2)
    found = json.loads(json.dumps(report.to_dict()))["operators"][0]
    assert (found["values_differing"], found["values"], found["largest"]) == (6, 8, 20)
    assert (found["histogram"], found["rules"]) == ({"-8": 2, "1": 4}, [])
    assert "No rounding rule reproduces it" in str(report)


@pytest.mark.parametrize(
    ("result", "tolerance", "status"),
    [
        ([1.000001], 1e-5, "equal"),
        ([1.000001], 0, "differs"),
        ([np.nan], 1, "differs"),
        ([[1.0]], 1, "differs"),
    ],
)
def test_floats_have_a_tolerance(result, tolerance, status):
    report = diff(SingleOpModel("ABS", f32[1]), lambda *_: np.array(result), [1], tolerance=tolerance)
    assert report.status == status
    assert status in report.to_html()


def test_a_failure_is_reported_and_the_rest_is_compared():
    def partial_kernel(parameters, x, *_):
        if parameters.op == "ADD":
            raise IndexError("out of bounds")
        if parameters.op != "RESHAPE":
            raise NotImplementedError
        return x.reshape(parameters.output_shape)

    report = diff(network(), partial_kernel, runs=2)
    assert (report.status, statuses(report)) == ("incomplete", ["skipped", "failed", "equal", "skipped"])
    assert "out of bounds" in report.operators[1].note


@pytest.fixture
def dumped(tmp_path):
    """The tensors of a device that rounds its convolutions once."""
    graph = network("a/b:0")
    device = oneop.Interpreter(
        model_content=graph.to_bytes(), rounding={"CONV_2D": "single"}, experimental_preserve_all_tensors=True
    )
    device.run(np.random.default_rng(0).integers(-60, 60, (1, 4, 4, 2), np.int8))
    tensors = {name: device.get_tensor(graph[name].index) for name in ("x", "a/b:0", "twice", "scores")}
    tensors["x"].tofile(tmp_path / "0.bin")
    tensors["a/b:0"].tofile(tmp_path / "a_b_0.bin")
    np.save(tmp_path / f"tensor_{graph['twice'].index}.npy", tensors["twice"].ravel())
    np.save(tmp_path / "scores.npy", tensors["scores"])
    return graph, tmp_path


def test_each_operator_is_fed_the_devices_own_tensors(dumped):
    report = diff(*dumped)
    assert statuses(report) == ["differs", "equal", "skipped", "equal"]
    assert "single" in report.first.rules
    assert "was not dumped" in report.operators[2].note


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("0.bin", b"123", "has 3 bytes"),
        ("0.bin", None, "lacks the input"),
        ("x.bin", b"", "both tensor 0"),
        ("99.bin", b"", "no single tensor"),
        ("scores.npy", np.zeros((16, 8)), "holds float64"),
        ("scores.npy", np.zeros((8, 16), np.int8), r"holds int8\[8, 16\]"),
        ("scores.npy", np.array([None]), "not an array of plain numbers"),
        ("scores.npy", b"", "not an array of plain numbers"),
    ],
)
def test_a_wrong_dump_is_refused(dumped, name, content, message):
    path = dumped[1] / name
    path.unlink(missing_ok=True)
    if content is not None:
        path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    with pytest.raises(oneop.Error, match=message):
        diff(*dumped)


def test_the_page_stands_alone_and_keeps_names_as_text():
    name = "<script src='x'>&"
    page = diff(network(name), lambda p, *_: np.zeros(p.output_shape)).to_html()
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed(page)
    assert name in texts
    assert not {"link", "img", "src"} & set(tags)
    assert tags.count("script") == 1
    assert tags.count("svg") == 2 + 4


@pytest.mark.parametrize("how", [{"runs": 0}, {"runs": []}, {"tolerance": -1}, {"runs": [np.zeros(1)]}])
def test_wrong_arguments_are_refused(how):
    with pytest.raises(UsageError):
        diff(network(), "reference", **how)


@pytest.mark.parametrize(("error", "status"), [(1e-4, "equal"), (1e-2, "differs"), (np.nan, "differs")])
@pytest.mark.parametrize(
    ("op", "second", "options"),
    [("SUM", [-1], {}), ("FULLY_CONNECTED", np.float32([[-1, -1]]), {"activation": "RELU6"})],
)
def test_a_sum_that_cancels_is_judged_by_its_terms(op, second, options, error, status):
    model = SingleOpModel(op, f32[1, 2], second, **options)
    theirs = np.full(model([0, 0]).shape, error)
    assert diff(model, lambda *_: theirs, [1000, -1000]).status == status
    assert diff(model, lambda *_: theirs, [1000, -1000], tolerance=0).status == "differs"


def test_large_terms_excuse_only_their_own_sum():
    total = SingleOpModel("SUM", f32[2, 2], [1])
    report = diff(total, lambda *_: np.full(2, 1e-4), [1000, -1000, 1, -1])
    assert report.first.values_differing == 1
    difference = SingleOpModel("SUB", f32[1], f32[1])  # one operation has one right answer
    assert diff(difference, lambda *_: np.full(1, 1e-4), [1000], [1000]).status == "differs"


def test_a_dump_of_tensors_whose_names_are_numbers(tmp_path):
    graph, x = GraphBuilder(), np.float32([1, -2])
    graph.output(graph.op("ABS", graph.op("NEG", graph.input("x", f32[2]), name="2"), name="1"))
    for name, values in {"x": x, "2": -x, "1": abs(x)}.items():
        values.tofile(tmp_path / f"{name}.bin")
    assert diff(graph, tmp_path).status == "equal"
    (tmp_path / "x.bin").unlink()
    with pytest.raises(UsageError, match="by its index, or tensor 2 by its name"):
        diff(graph, tmp_path, x)


def test_a_tensor_that_was_not_dumped_may_drift(tmp_path):
    graph = GraphBuilder()
    x = graph.input("x", f32[1])
    graph.output(graph.op("SUB", graph.op("MUL", x, np.float32([1.001])), x, name="y"))
    for got, status in ((1.001, "equal"), (2, "differs")):
        np.float32([got]).tofile(tmp_path / "y.bin")
        assert diff(graph, tmp_path, [1000]).status == status


@needs("xnnpack")
def test_xnnpack_is_not_blamed_for_float16_weights_or_a_causal_mask():
    graph, mask = GraphBuilder(), np.triu(np.full((4, 4), -np.inf, np.float32), 1)
    scores = graph.op("FULLY_CONNECTED", f32[4, 8], graph.op("DEQUANTIZE", f16.constant(np.eye(4, 8))))
    graph.output(graph.op("SOFTMAX", graph.op("ADD", scores, mask)))
    assert diff(graph, "xnnpack").status == "equal"

from pathlib import Path

import pytest
from graphs import classifier
from signed import two_signatures

from oneop import GraphBuilder, f32
from oneop.schema.tables import QuantizationParameters


def test_the_report(oneop):
    classifier().save("m.tflite")
    report = oneop("inspect", "m.tflite", "--json", "--target", "reference").json
    (graph,) = report["subgraphs"]
    convolution, weights = graph["operators"][0], graph["tensors"][1]
    assert [x["op"] for x in graph["operators"]][1:] == [
        "MAX_POOL_2D",
        "RESHAPE",
        "FULLY_CONNECTED",
        "SOFTMAX",
    ]
    assert (convolution["target"], convolution["options"]["fused_activation_function"]) == (
        "reference",
        "RELU",
    )
    assert (weights["constant_bytes"], len(weights["quantization"]["scales"])) == (108, 4)
    assert report["signatures"][0]["inputs"] == {"image": 0}
    assert 48 + 64 <= report["arena_bytes"] <= 256


def test_the_text(oneop):
    classifier().save("m.tflite")
    text, summary = oneop("inspect", "m.tflite").out, oneop("inspect", "m.tflite", "--summary").out
    assert "image: INT8[1, 4, 4, 3] scale 0.0078125, zero point 0" in summary
    assert "serving_default(image) -> scores" in summary
    assert "4 scales along axis 0" in text.removeprefix(summary)


def test_a_model_that_cannot_run_is_still_shown(oneop):
    graph = GraphBuilder()
    graph.output(graph.op("ethos-u", f32[1], output=f32[1]))
    graph.save("m.tflite")
    outcome = oneop("inspect", "m.tflite")
    assert outcome.status == 0
    assert "1 ethos-u" in outcome.out
    assert "no kernel for custom op 'ethos-u'" in outcome.out


def test_every_signature_is_allocated(oneop):
    model = two_signatures()
    model.save("m.tflite")
    report = oneop("inspect", "m.tflite", "--json", "--target", "reference").json
    assert all(entry["arena_bytes"] for entry in report["signatures"])
    assert report["subgraphs"][1]["operators"][0]["target"] == "reference"
    text = oneop("inspect", "m.tflite", "--signature", "decode").out
    assert ("input      a:" in text, "NEG" in text, "ABS" in text) == (True, True, False)
    model.subgraphs[1].tensors[0].shape = [3]
    model.save("m.tflite")
    assert "cannot run signature decode: op 0 (SUB)" in oneop("inspect", "m.tflite").out


@pytest.mark.parametrize(
    ("field", "value", "fault"),
    [
        ("shape", [3, 3, 3, 4], "4 scales along axis 0"),
        ("shape", [4, 9, 9, 9], "needs 2916 bytes"),
        ("shape", [-4], "negative dimension"),
        ("buffer", 99, "buffer 99"),
        ("type", 99, "unknown type 99"),
    ],
)
def test_a_model_with_a_bad_tensor_is_still_shown(oneop, field, value, fault):
    model = classifier().build()
    setattr(model.subgraphs[0].tensors[1], field, value)
    Path("m.tflite").write_bytes(model.to_bytes())  # which save() would refuse
    outcome = oneop("inspect", "m.tflite")
    assert (outcome.status, "FULLY_CONNECTED" in outcome.out, fault in outcome.out) == (0, True, True)
    report = oneop("inspect", "m.tflite", "--json").json
    assert fault in report["cannot_run"]
    assert [x["index"] for x in report["subgraphs"][0]["tensors"] if x["fault"]] == [1]


def test_the_summary_of_many_inputs_is_wrapped(oneop):
    graph = GraphBuilder()
    names = [f"kv_cache_{k}" for k in range(60)]
    graph.output(graph.op("ADD_N", *(graph.input(name, f32[1]) for name in names)))
    graph.signature("decode")
    graph.save("m.tflite")
    text = oneop("inspect", "m.tflite", "--summary", "--target", "reference").out
    assert max(map(len, text.splitlines())) <= 110
    assert f"decode({', '.join(names)})" in " ".join(text.split())


def test_the_arena_is_said_to_be_our_own(oneop):
    classifier().save("m.tflite")
    text = oneop("inspect", "m.tflite", "--summary", "--target", "reference").out
    assert "oneop's own plan. tflite-micro needs more" in text
    assert "zero scale" not in text


@pytest.mark.parametrize("index", [0, 1], ids=["a lone scale", "a channel"])
def test_zero_scales_are_flagged(oneop, index):
    model = classifier().build()
    model.subgraphs[0].tensors[index].quantization.scale[0] = 0.0
    model.save("m.tflite")
    text = oneop("inspect", "m.tflite", "--target", "reference").out
    assert f"zero scale in tensor {index} " in text
    assert ("XNNPACK refuses" in text, "1 zero scale" in text) == (True, True)
    tensors = oneop("inspect", "m.tflite", "--json", "--target", "reference").json["subgraphs"][0]["tensors"]
    assert {x["index"]: x["zero_scales"] for x in tensors if x["zero_scales"]} == {index: 1}


def test_a_lone_zero_on_a_float_tensor_means_no_scale(oneop):
    model = two_signatures()
    model.subgraphs[0].tensors[0].quantization = QuantizationParameters(scale=[0.0], zero_point=[0])
    model.save("m.tflite")
    assert "zero scale" not in oneop("inspect", "m.tflite", "--target", "reference").out

from graphs import classifier

from oneop import GraphBuilder, f32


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

import json

import numpy as np
import pytest
from signed import two_signatures

from oneop import GraphBuilder, f32
from oneop.cli.main import main


@pytest.fixture
def path(tmp_path):
    graph = GraphBuilder()
    y = graph.op("CONV_2D", f32[1, 4, 4, 3], np.ones((5, 3, 3, 3), np.float32))
    graph.output(graph.op("CUMSUM", graph.op("RELU", y), 1))
    graph.build().save(tmp_path / "model.tflite")
    return str(tmp_path / "model.tflite")


def test_the_profile_has_a_row_for_each_kernel(path, target, capsys):
    assert main(["bench", path, "--json", "--alone", "--seconds", "0", "--target", target]) == 0
    report = json.loads(capsys.readouterr().out)
    first = [["CONV_2D", "RELU"]] if target == "jit" else [["CONV_2D"], ["RELU"]]
    assert [kernel["ops"] for kernel in report["kernels"]] == [*first, ["CUMSUM"]]
    assert [kernel["target"] for kernel in report["kernels"]] == [target] * len(first) + ["reference"]
    assert report["kernels"][0]["multiplications"] == 4 * 4 * 5 * 27
    assert list(report["seconds"]) == ["oneop"]


def test_it_says_why_a_kernel_was_not_fused_with_its_reader(oneop, path, target):
    printed = oneop("bench", path, "--fusion", "--alone", "--seconds", 0, "--target", target).out
    assert ("a reader takes it only from memory" if target == "jit" else "nothing is fused") in printed


def test_litert_is_timed_beside_it(path, capsys):
    pytest.importorskip("ai_edge_litert", reason="LiteRT is not installed")
    assert main(["bench", path, "--seconds", "0"]) == 0
    printed = capsys.readouterr().out
    assert "GMAC/s" in printed
    assert "LiteRT with XNNPACK" in printed


@pytest.mark.parametrize("seconds", ["inf", "nan", "-1", "long"])
def test_a_duration_is_finite(oneop, path, seconds):
    assert "not a number of seconds" in oneop("bench", path, "--seconds", seconds).refusal


QUICK = ("--alone", "--seconds", 0, "--target", "reference")


def test_a_signature_is_timed(oneop):
    two_signatures().save("m.tflite")
    report = oneop("bench", "m.tflite", "--signature", "decode", "--json", *QUICK).json
    assert [kernel["ops"] for kernel in report["kernels"]] == [["SUB"], ["IF"], ["NEG"]]
    assert "use --signature for 'decode'" in oneop("bench", "m.tflite", *QUICK).err


def test_a_free_length_is_named_and_can_be_chosen(oneop):
    graph = GraphBuilder()
    graph.output(graph.op("ADD", graph.input("bias", f32[4]), graph.input("x", f32[-1, 4])))
    graph.save("m.tflite")
    assert "'x' has a free dimension and was timed at [1, 4]" in oneop("bench", "m.tflite", *QUICK).out
    for shape in ("x=9,4", "9x4", "1=[9, 4]"):
        text = oneop("bench", "m.tflite", "--shape", shape, *QUICK).out
        assert ("FLOAT32[9, 4]" in text, "free" in text) == (True, False)
    assert "one of the inputs ['bias', 'x']" in oneop("bench", "m.tflite", "--shape", "y=9,4").refusal
    assert "not a shape" in oneop("bench", "m.tflite", "--shape", "x=-1,4").refusal

import json

import numpy as np
import pytest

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


def test_litert_is_timed_beside_it(path, capsys):
    pytest.importorskip("ai_edge_litert", reason="LiteRT is not installed")
    assert main(["bench", path, "--seconds", "0"]) == 0
    printed = capsys.readouterr().out
    assert "GMAC/s" in printed
    assert "LiteRT with XNNPACK" in printed


@pytest.mark.parametrize("seconds", ["inf", "nan", "-1", "long"])
def test_a_duration_is_finite(oneop, path, seconds):
    assert "not a number of seconds" in oneop("bench", path, "--seconds", seconds).refusal

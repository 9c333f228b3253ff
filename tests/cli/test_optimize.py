from pathlib import Path

import numpy as np
import pytest
from graphs import classifier, identity, with_idle_reshape

from oneop import GraphBuilder, Interpreter, f32, load
from oneop.cli import optimize


def test_it_reports_its_changes_and_keeps_the_outputs(oneop):
    with_idle_reshape().save("m.tflite")
    report = oneop("optimize", "m.tflite", "-o", "m.tflite", "--static", "--json").json
    assert [change["name"] for change in report["changes"]] == ["fold_constants", "remove_noop_reshapes"]
    assert (report["operators"], report["difference"]) == ({"before": 3, "after": 1}, None)
    assert Interpreter("m.tflite").run(np.ones((2, 3), np.float32))[0].tolist() == [[3, 5, 7]] * 2


@pytest.mark.parametrize("shape", ["x=4,3", "0=4x3", "4,3"])
def test_a_shape_is_fixed_on_request(oneop, shape):
    graph = GraphBuilder()
    x = graph.input("x", f32[None, 3])
    graph.output(graph.op("RESHAPE", graph.op("NEG", x), graph.op("SHAPE", x)))
    graph.save("m.tflite")
    assert "3 -> 1 operators" in oneop("optimize", "m.tflite", "-o", "n.tflite", "--shape", shape).out
    assert [tensor.shape for tensor in load("n.tflite").subgraphs[0].tensors] == [[4, 3]] * 2
    assert "no input 'z'" in oneop("optimize", "m.tflite", "-o", "n.tflite", "--shape", "z=1").refusal


def test_one_pass(oneop):
    with_idle_reshape().save("m.tflite")
    assert (
        "3 -> 2 operators" in oneop("optimize", "m.tflite", "-o", "n.tflite", "--pass", "fold_constants").out
    )


def test_a_model_with_nothing_to_change_is_copied(oneop):
    classifier().save("m.tflite")
    assert "nothing to change" in oneop("optimize", "m.tflite", "-o", "n.tflite").out
    assert Path("n.tflite").read_bytes() == Path("m.tflite").read_bytes()


def test_a_pass_that_changes_a_signature_s_output_is_caught(oneop, monkeypatch):
    def spoil(model):
        model.buffers[-1].data = np.float32([1, 2, 4]).tobytes()
        return model

    graph, other = identity(f32[1]), GraphBuilder()
    other.output(other.op("ADD", other.input("x", f32[3]), np.float32([1, 2, 3]), name="y"))
    graph.signature("other", other)
    graph.save("m.tflite")
    monkeypatch.setattr(optimize, "_PASSES", {"spoil": spoil})
    outcome = oneop("optimize", "m.tflite", "-o", "n.tflite")
    assert (outcome.status, Path("n.tflite").exists()) == (1, False)
    assert "output 'y' of signature 'other' changed" in outcome.out


def test_unseeded_random_outputs_are_no_change(oneop):
    graph = GraphBuilder()
    graph.output(graph.op("RANDOM_UNIFORM", [8]))
    graph.save("m.tflite")
    assert oneop("optimize", "m.tflite", "-o", "n.tflite").status == 0


def test_a_model_that_cannot_run_needs_no_check(oneop):
    graph = with_idle_reshape()
    graph.output(graph.op("ethos-u", "y", output=f32[1]))
    graph.save("m.tflite")
    assert "--no-check" in oneop("optimize", "m.tflite", "-o", "n.tflite").refusal
    assert "not checked" in oneop("optimize", "m.tflite", "-o", "n.tflite", "--no-check", "--static").out
    assert len(load("n.tflite").subgraphs[0].operators) == 2

import json
from pathlib import Path

import numpy as np
import pytest
from bench import needs
from graphs import classifier, identity

from oneop import GraphBuilder, Interpreter, SingleOpModel, bf16, f32, i8, i32, load, string
from oneop.testing import Case


def test_it_gives_what_the_interpreter_gives(oneop, target):
    classifier().save("m.tflite")
    image = np.random.default_rng(0).integers(-128, 128, (1, 4, 4, 3), np.int8)
    np.save("image.npy", image)
    outcome = oneop("run", "m.tflite", "--target", target, "image.npy", "-o", "scores.npy")
    assert (outcome.status, outcome.err) == (0, "")
    np.testing.assert_array_equal(np.load("scores.npy"), Interpreter("m.tflite").run(image)[0], strict=True)


def test_it_prints_codes_and_real_values(oneop):
    identity(i8.quantized(0.5, 1)[2]).save("m.tflite")
    np.save("x.npy", np.int8([3, -1]))
    lines = oneop("run", "m.tflite", "x.npy").out.splitlines()
    assert lines == ["x: INT8[2] (scale 0.5, zero point 1)", "  codes  [ 3 -1]", "  values [ 1. -1.]"]


def test_random_inputs_follow_the_seed(oneop):
    identity(f32[8], i8[8], string[()]).save("m.tflite")
    first, again, other = (oneop("run", "m.tflite", "--json", "--seed", seed) for seed in (1, 1, 2))
    assert first.json == again.json != other.json
    assert "random values with seed 1" in first.err


def test_json_is_strict(oneop):
    identity(f32[3]).save("m.tflite")
    np.save("x.npy", np.float32([np.nan, -np.inf, 1]))
    report = oneop("run", "m.tflite", "x.npy", "--json", "-o", "y.json").json
    assert report == {
        "outputs": [{"name": "x", "type": "FLOAT32", "shape": [3], "values": ["nan", "-inf", 1]}]
    }
    assert json.loads(Path("y.json").read_text()) == report


def test_an_npz_holds_every_output_under_a_safe_name_and_unpickled(oneop):
    graph = identity(bf16[1], string[1], i32[1], names=["file", "../up", "/a/b:0"])
    graph.output("file")
    graph.save("m.tflite")
    Path("in.json").write_text('{"0": [1.5], "1": ["hi"], "2": [7]}')
    assert oneop("run", "m.tflite", "in.json", "-o", "y.npz").status == 0
    with np.load("y.npz") as saved:
        arrays = {name: array.tolist() for name, array in saved.items()}
    assert arrays == {"file": [1.5], "%../up": [b"hi"], "%/a/b:0": [7], "file#3": [1.5]}


def test_raw_output(oneop):
    SingleOpModel("RESHAPE", np.int16([1, 2]), [2, 1]).save("m.tflite")
    oneop("run", "m.tflite", "-o", "y.bin")
    assert Path("y.bin").read_bytes() == b"\1\0\2\0"


@pytest.mark.parametrize(("path", "message"), [("y.npy", "the model has 2"), ("y.xlsx", "saved as .npz")])
def test_outputs_that_a_format_cannot_hold(oneop, path, message):
    identity(f32[1], f32[1]).save("m.tflite")
    assert message in oneop("run", "m.tflite", "-o", path).refusal


def test_a_signature(oneop):
    graph, other = identity(f32[1]), GraphBuilder()
    other.output(other.op("ADD", other.input("n", i32[1]), [1], name="next"))
    graph.signature("count", other)
    graph.save("m.tflite")
    Path("n.txt").write_text("41")
    (output,) = oneop("run", "m.tflite", "n=n.txt", "--signature", "count", "--json").json["outputs"]
    assert (output["name"], output["values"]) == ("next", [42])
    assert "it has ['count']" in oneop("run", "m.tflite", "--signature", "cuont").refusal


def test_a_c_array_runs(oneop):
    content = SingleOpModel("ADD", [1], [2]).to_bytes()
    Path("m.cc").write_text(f"unsigned char m[] = {{{', '.join(map(hex, content))}}};")
    assert oneop("run", "m.cc", "--json").json["outputs"][0]["values"] == [3]


@pytest.mark.parametrize("against", ["reference", pytest.param("litert", marks=needs("litert"))])
def test_a_constant_among_the_inputs_takes_no_file(oneop, against):
    model = load(SingleOpModel("SUB", np.float32([10, 20]), f32[2]).to_bytes())
    graph = model.subgraphs[0]
    graph.inputs = list(graph.operators[0].inputs)
    model.save("m.tflite")
    Path("x.txt").write_text("1 2")
    assert oneop("run", "m.tflite", "x.txt", "--json").json["outputs"][0]["values"] == [9, 18]
    assert oneop("diff", "m.tflite", "--against", against, "--json").json["outputs"]["status"] == "equal"
    assert oneop("bench", "m.tflite", "--seconds", 0).status == 0
    assert oneop("optimize", "m.tflite", "-o", "o.tflite").status == 0
    assert oneop("export", "m.tflite", "-o", "m.h").status == 0
    Case.record("m.tflite", [1, 2]).save("case")
    assert oneop("replay", "case", "--on", against).status == 0


def test_names_in_any_script_are_saved_unchanged(oneop):
    names = ["выход", "出力/確率:0", "50% sûr", "a\\b", "a%5cb"]
    identity(*[f32[1]] * 5, names=names).save("m.tflite")
    assert "saved as 'a%5cb%'" in oneop("run", "m.tflite", "-o", "y.npz").err
    with np.load("y.npz") as saved:
        assert list(saved) == [*names[:3], "a%5cb%", "a%5cb"]


def test_strings_are_saved_whole_or_refused(oneop):
    strings = [b"\xff", b"\\xff", "é\u2028".encode(), b"end\0"]
    SingleOpModel("RESHAPE", string.constant(strings), [4]).save("m.tflite")
    assert "final NUL" in oneop("run", "m.tflite", "-o", "y.npy").refusal
    (output,) = oneop("run", "m.tflite", "--json").json["outputs"]
    Path("x.json").write_text(json.dumps(output["values"]))
    SingleOpModel("EQUAL", string[4], string.constant(strings)).save("same.tflite")
    assert oneop("run", "same.tflite", "x.json", "--json").json["outputs"][0]["values"] == [True] * 4

import json
from pathlib import Path

import numpy as np
import pytest
from quantized_pairs import RUNS, SAMPLES, network

from oneop import GraphBuilder, f32, i8
from oneop.cli.common.samples import list_samples
from oneop.testing import quantization_error


@pytest.fixture
def measure(oneop):
    network(i8, b=80).save("int8.tflite")
    network().save("float.tflite")
    return lambda *arguments: oneop("diff", "int8.tflite", "--against", "float.tflite", *arguments)


def save_folder(name, arrays):
    Path(name).mkdir()
    for k, array in enumerate(arrays):
        np.save(f"{name}/{k}.npy", array)


def test_text_json_and_page(measure):
    outcome = measure("--html", "page.html", "--runs", 2)
    assert (outcome.status, "1. op 1 (FULLY_CONNECTED)" in outcome.out, "were random" in outcome.out) == (
        0,
        True,
        True,
    )
    assert "<polyline" in Path("page.html").read_text(encoding="utf-8")
    report = measure("--json").json
    assert report["layers"][report["worst"][0]]["name"] == "b"
    assert report["layers"][0]["own_snr"] == "inf"


def test_a_folder_and_its_files_give_what_python_gives(measure):
    save_folder("samples", SAMPLES.reshape(4, 64))
    Path("samples/.DS_Store").write_bytes(b"\0")
    expected = quantization_error("int8.tflite", "float.tflite", runs=RUNS).to_dict()
    outcome = measure("samples", "--json")
    assert outcome.json == measure(*sorted(Path("samples").glob("*.npy")), "--json").json == expected
    assert outcome.err.count("reshaped") == 1


def test_a_file_of_codes_is_dequantized_for_the_reference(measure):
    np.round(SAMPLES[0] * 127).astype(np.int8).tofile("codes.bin")
    assert measure("codes.bin", "--json").json["layers"][1]["accumulated_snr"] > 30


def test_several_inputs(measure):
    for path, spec in ("int8.tflite", i8.range(-2, 2)), ("float.tflite", f32):
        graph = GraphBuilder()
        graph.output(
            graph.op("SUB", graph.input("a", spec[4, 16]), graph.input("b", spec[4, 16]), output=spec)
        )
        graph.save(path)
    save_folder("as", SAMPLES[:2])
    save_folder("bs", SAMPLES[2:])
    save_folder("all", SAMPLES)
    for k in range(2):
        np.savez(f"{k}.npz", a=SAMPLES[k], b=SAMPLES[k + 2])
    report = measure("0.npz", "1.npz", "--json").json
    assert report == measure("as", "bs", "--json").json == measure("b=bs", "a=as", "--json").json
    assert report["signatures"][0]["runs"] == 2
    assert measure("all", "b=bs/0.npy", "--json").json["signatures"][0]["runs"] == 4
    assert "different numbers of files: [4, 2]" in measure("all", "bs").refusal
    assert "a folder for each input" in measure("all").refusal


def test_numbered_files_run_in_order(oneop):
    save_folder("frames", np.zeros((11, 1)))
    assert [int(path.stem) for ((_, path),) in list_samples(["frames"], [("x", f32[1])])] == list(range(11))


def test_refusals(measure, oneop):
    Path("empty").mkdir()
    assert "holds no files" in measure("empty").refusal
    save_folder("samples", SAMPLES)
    assert "--runs" in measure("samples", "--runs", 9).refusal
    Path("samples/notes.txt").write_text("cats and dogs")
    assert "notes.txt" in measure("samples").refusal
    assert "quantized model first" in oneop("diff", "float.tflite", "--against", "int8.tflite").refusal
    assert "cannot read 'flaot.tflite'" in oneop("diff", "int8.tflite", "--against", "flaot.tflite").refusal


def test_a_model_is_known_by_its_content(measure, oneop):
    Path("float.tflite").rename("original")
    assert oneop("diff", "int8.tflite", "--against", "original").status == 0


def test_the_status(measure):
    assert measure("--strict").status == 0
    reference = network()
    reference.output(reference.op("ABS", "y"))
    reference.save("float.tflite")
    assert (measure().status, measure("--strict").status) == (0, 2)
    network(seed=5).save("float.tflite")
    assert measure().status == 2


def test_a_stacked_file_is_so_many_runs(measure):
    save_folder("samples", SAMPLES)
    np.save("stack.npy", SAMPLES.reshape(4, 64))
    Path("stack.json").write_text(json.dumps(SAMPLES.tolist()))
    reports = [measure(name, "--json", "--budget", 0).json for name in ("samples", "stack.npy", "stack.json")]
    assert reports[0] == reports[1] == reports[2]


def test_the_gate_and_the_recipe(measure, oneop):
    assert (measure("--min-snr", 25).status, measure("--min-snr", 5).status) == (1, 0)
    assert measure("--recipe-out", "fix.json").status == 0
    assert (
        json.loads(Path("fix.json").read_text()) == quantization_error("int8.tflite", "float.tflite").recipe()
    )
    assert "float.tflite" in measure("--recipe-out", "float.tflite").refusal
    assert "nan" in measure("--min-snr", "nan").refusal
    assert "--min-snr" in oneop("diff", "int8.tflite", "--against", "reference", "--min-snr", 9).refusal


def test_against_float16(measure, oneop):
    np.save("large.npy", SAMPLES * 6e4)
    assert oneop("diff", "float.tflite", "--against", "float16").status == 0
    outcome = oneop("diff", "float.tflite", "large.npy", "--against", "float16")
    assert (outcome.status, "overflow in float16 is op 0 (FULLY_CONNECTED)" in outcome.out) == (1, True)
    assert (
        "--recipe-out" in oneop("diff", "float.tflite", "--against", "float16", "--recipe-out", "x").refusal
    )


def test_the_page_and_the_recipe_cannot_share_a_file(measure):
    outcome = measure("--html", "out", "--recipe-out", Path("out").absolute())
    assert (outcome.status, "two outputs" in outcome.err, Path("out").exists()) == (2, True, False)

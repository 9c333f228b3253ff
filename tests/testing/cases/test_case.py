import json
import pickle

import numpy as np
import pytest
from bench import convolution, needs, recurrent

from oneop import ModelError, SingleOpModel, UsageError, bf16, boolean, f32, i8, string
from oneop.testing import Case, replay


@pytest.fixture
def saved(tmp_path):
    Case.record(convolution(), runs=2).save(tmp_path / "case")
    return tmp_path / "case"


def test_a_folder_of_version_1_opens(tmp_path):
    SingleOpModel("ADD", i8.quantized(1)[2], i8.quantized(1)[2], output=i8.quantized(1)).save(
        tmp_path / "model.tflite"
    )
    tensor = '{"type": "INT8", "shape": [2]}'
    (tmp_path / "case.json").write_text(
        '{"format": "oneop case", "version": 1, "about": "a sum", "rounding": {"ADD": "single"}, '
        f'"tolerance": 1e-05, "runs": [{{"inputs": [{tensor}, {tensor}], "outputs": [{tensor}]}}]}}'
    )
    for name, data in (("input0", b"\x01\xff"), ("input1", b"\x02\xfe"), ("output0", b"\x03\xfd")):
        (tmp_path / f"run0_{name}.bin").write_bytes(data)
    case = Case.load(tmp_path)
    assert (case.about, case.rounding, case.runs[0].outputs[0].tolist()) == (
        "a sum",
        {"ADD": "single"},
        [3, -3],
    )
    assert case.replay() == []


@pytest.mark.parametrize(
    ("t", "values"), [(bf16, [1.5, -2]), (string, ["a\0", ""]), (boolean, [1, 0]), (f32, [])]
)
def test_every_type_survives_saving_and_pickling(t, values, tmp_path):
    case = Case.record(SingleOpModel("RESHAPE", t[len(values)], [1, -1]), values)
    case.save(tmp_path)
    for copy in (Case.load(tmp_path), pickle.loads(pickle.dumps(Case.load(tmp_path)))):
        assert (copy.content, copy.replay()) == (case.content, [])
        np.testing.assert_array_equal(copy.runs[0].outputs[0], case.runs[0].outputs[0], strict=True)


def test_state_carries_over_between_runs():
    case = Case.record(recurrent(), runs=[[[1]], [[2]], [[4]]])
    assert [run.outputs[0].item() for run in case.runs] == [1, 3, 7]
    assert case.replay() == []


def test_a_case_keeps_its_rounding(tmp_path):
    Case.record(convolution(), runs=9, rounding="float32").save(tmp_path)
    assert Case.load(tmp_path).replay() == []


@needs("litert")
def test_replay_on_another_runtime_says_what_differs():
    assert Case.record(convolution(), runs=9).replay("litert") == []
    lines = Case.record(convolution(), runs=9, rounding="float32").replay("litert")
    assert "values differ, by up to 1" in lines[0]
    assert lines[1].endswith("steps +1")


def test_saving_replaces_a_case_and_nothing_else(saved):
    (saved / "notes.txt").write_text("mine")
    Case.record(convolution()).save(saved)
    names = ["case.json", "model.tflite", "notes.txt", "run0_input0.bin", "run0_output0.bin"]
    assert sorted(path.name for path in saved.iterdir()) == names
    (saved / "case.json").unlink()
    with pytest.raises(UsageError, match="would overwrite"):
        Case.record(convolution()).save(saved)
    with pytest.raises(ModelError, match="cannot write"):
        Case.record(convolution()).save(saved / "notes.txt")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2.*upgrade"),
        ({"format": "other"}, "does not describe"),
        ({"runs": []}, "at least one run"),
        ({"tolerance": "wide"}, "does not describe"),
        ({"rounding": ["up"]}, "rounding is one of"),
        ({"runs": [{"inputs": [{"type": "INT8", "shape": [-1]}], "outputs": []}]}, "does not describe"),
        ({"runs": [{"inputs": [{"type": "INT8", "shape": [10**30]}], "outputs": []}]}, "has 60 bytes"),
        ({"runs": [{"inputs": [{"type": "UINT8", "shape": [60]}], "outputs": []}]}, "the model's are"),
    ],
)
def test_a_damaged_index_is_refused(saved, change, message):
    index = saved / "case.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | change))
    with pytest.raises(ModelError, match=message):
        Case.load(saved)


def test_replaying_a_tree_goes_on_past_a_damaged_case(tmp_path):
    for name in "abcd":
        Case.record(convolution()).save(tmp_path / "tree" / name)
    (tmp_path / "tree/a/run0_input0.bin").unlink()
    (tmp_path / "tree/b/case.json").write_text("{")
    (tmp_path / "tree/c/run0_output0.bin").write_bytes(bytes(45))
    assert [outcome.status for outcome in replay(tmp_path)] == ["failed", "failed", "differs", "equal"]
    with pytest.raises(UsageError, match="no saved case"):
        replay(tmp_path / "elsewhere")


def test_no_folder_is_passed_over(tmp_path):
    case, top = Case.record(convolution()), tmp_path / "cases"
    for folder in (top / "whole", top / "part", tmp_path / "elsewhere"):
        case.save(folder)
    (top / "part/case.json").unlink()
    try:
        for name, target in {"linked": tmp_path / "elsewhere", "loop": top, "broken": top / "gone"}.items():
            (top / name).symlink_to(target, target_is_directory=True)
    except OSError:
        pytest.skip("it cannot make links")
    statuses = {outcome.folder.name: outcome.status for outcome in replay(top)}
    assert statuses == {"whole": "equal", "linked": "equal", "part": "failed", "broken": "failed"}

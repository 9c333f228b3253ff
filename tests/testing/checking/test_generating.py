import numpy as np
import pytest

import oneop
from oneop import UsageError, f32, i8
from oneop.testing import Case, generate_cases, replay


def test_generated_cases_obey_their_pins_and_replay(tmp_path):
    cases = generate_cases("CONV_2D", i8, tmp_path, cases=6, pin={"stride_w": 2}, rounding="tflm")
    assert [oneop.load(x.content).subgraphs[0].operators[0].options.stride_w for x in cases] == [2] * 6
    assert [outcome.status for outcome in replay(tmp_path)] == ["equal"] * 6
    saved = Case.load(tmp_path / "conv_2d_int8_0005")
    assert (saved.digest(), saved.rounding, "stride_w=2" in saved.about) == (cases[5].digest(), "tflm", True)


def test_generating_again_replaces_only_that_operators_cases(tmp_path):
    generate_cases("ADD", i8, tmp_path, cases=3)
    generate_cases("ADD", f32, tmp_path, cases=1)
    (tmp_path / "add_int8_0002/notes.txt").write_text("mine")
    generate_cases("ADD", i8, tmp_path, cases=1, seed=1)
    assert [outcome.folder.name for outcome in replay(tmp_path)] == ["add_float32_0000", "add_int8_0000"]
    assert (tmp_path / "add_int8_0002/notes.txt").exists()
    assert not (tmp_path / "add_int8_0001").exists()


def test_no_cases_is_refused():
    with pytest.raises(UsageError, match="1 or more"):
        generate_cases("ADD", i8, cases=0)


def test_a_tolerance_is_saved_with_the_cases_and_replay_can_replace_it(tmp_path):
    def nudged(p, x):
        return np.nextafter(-x, np.float32(0))

    (case,) = generate_cases("NEG", f32, tmp_path, cases=1, tolerance=0, pin={"values": "random"})
    assert case.tolerance == 0
    assert [replay(tmp_path, on=nudged, tolerance=t)[0].status for t in (None, 1e-5)] == ["differs", "equal"]
    with pytest.raises(UsageError, match="floats is"):
        replay(tmp_path, floats="rough")

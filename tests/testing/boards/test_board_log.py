import shutil

import pytest
from boards import kernel, log_of, needs_gcc

from oneop import SingleOpModel, UsageError, i8
from oneop.testing import Case, export, replay
from oneop.testing.boards.board_log import builds_in

pytestmark = needs_gcc
COPY = "memcpy(c->output, c->input, c->input_size);"


def save_cases(folder, seeds):
    for seed in seeds:
        Case.record(SingleOpModel("RESHAPE", i8[40], [1, -1]), seed=seed).save(folder / str(seed))
    return folder


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    """Three cases, the log of a right kernel, and that of one which is wrong on the second."""
    top = tmp_path_factory.mktemp("batch")
    export(save_cases(top / "cases", range(3)), top / "board")
    fault = "((char *)c->output)[33] ^= oneop_current == 1;"
    return top / "cases", *(log_of(top / "board", kernel(f"{COPY} {x} return 0;")) for x in ("", fault))


def statuses(cases, log):
    try:
        return [outcome.status for outcome in replay(cases, log=log)]
    except UsageError:
        return ["refused"]


def test_a_difference_gets_the_usual_report(batch):
    cases, _, wrong = batch
    case = Case.load(cases / "1")
    got = case.runs[0].outputs[0].copy()
    got[0, 33] ^= 1
    assert replay(cases, log=wrong)[1].lines == case.differences(lambda *_: [got])


def test_a_log_of_some_wrong_values_claims_no_region(tmp_path):
    Case.record(SingleOpModel("RESHAPE", i8[2000], [1, -1])).save(tmp_path / "cases/long")
    export(tmp_path / "cases", tmp_path / "board")
    log = log_of(tmp_path / "board", kernel("memcpy(c->output, c->input, 100); return 0;"))
    counted = "run 0: the board counted 1,900 wrong values"
    first, *values = replay(tmp_path / "cases", log=log)[0].lines
    assert first == f"{counted}, from [0, 100] to [0, 1999]"
    assert values[0].startswith("at [0, 100]: ")
    assert replay(tmp_path / "cases", log=log.replace(b"row 0 1984", b""))[0].lines[0] == counted


@pytest.mark.parametrize(
    "saved",
    [
        lambda log: (
            b"\0\xff\xfeboot <oneop\n" + log.replace(b"\n", b"\x1b[0m\r\nwifi: up\r\n[12:00:01.5] dbg")
        ),
        lambda log: log.decode().encode("utf-16"),
        lambda log: log.replace(b"\n", b""),
    ],
    ids=["noise", "utf-16", "no line ends"],
)
def test_a_log_as_terminals_save_it(batch, saved, tmp_path):
    cases, right, wrong = batch
    (tmp_path / "log").write_bytes(saved(wrong))
    assert replay(cases, log=tmp_path / "log") == replay(cases, log=wrong)
    assert statuses(cases, saved(right)) == ["equal"] * 3


def test_no_cut_log_is_an_all_clear(batch):
    cases, right, _ = batch
    for size in range(0, len(right.rstrip()), 9):
        assert set(statuses(cases, right[:size])) != {"equal"}
    for size in range(right.index(b"\n"), len(right.rstrip()), 9):
        assert set(statuses(cases, right + right[:size])) != {"equal"}


def test_no_lost_or_damaged_line_hides_a_failure(batch):
    cases, right, wrong = batch
    lines = wrong.splitlines(keepends=True)
    for k in range(len(lines)):
        assert statuses(cases, b"".join(lines[:k] + lines[k + 1 :]))[1] in ("differs", "failed")
    assert statuses(cases, wrong.replace(b"differs", b"equal"))[1] == "failed"
    assert statuses(cases, [wrong, right]) == statuses(cases, right + wrong) == ["equal", "differs", "equal"]


def test_the_case_that_hung_is_named(batch):
    cases, right, _ = batch
    first, hung, never = replay(cases, log=b"".join(right.splitlines(keepends=True)[:4]))
    assert (first.status, hung.status, never.status) == ("equal", "failed", "failed")
    assert "hung or faulted" in hung.lines[0]
    assert "oneop_run(print, 2)" in hung.lines[1]


def test_the_log_of_another_batch_is_no_all_clear(batch, tmp_path):
    _, right, _ = batch
    with pytest.raises(UsageError, match="log of another batch"):
        replay(save_cases(tmp_path / "other", [7]), log=right)
    assert statuses(save_cases(tmp_path / "fewer", [0, 1]), right) == ["equal", "equal", "failed"]
    assert statuses(save_cases(tmp_path / "more", range(4)), right) == ["equal"] * 3 + ["failed"]


def test_cases_may_move_but_not_change(batch, tmp_path):
    cases, right, _ = batch
    moved = shutil.copytree(cases, tmp_path / "moved")
    (moved / "2").rename(moved / "last")
    assert statuses(moved, right) == ["equal"] * 3
    (moved / "0/run0_input0.bin").write_bytes(bytes(40))
    assert statuses(moved, right)[0] == "failed"


def test_a_clean_rerun_of_the_same_build_mends_any_damaged_line(batch):
    cases, right, _ = batch
    lines = right.splitlines(keepends=True)
    for k in range(len(lines)):
        noisy = b"".join([*lines[:k], lines[k].replace(b" #", b"x #"), *lines[k + 1 :]])
        assert statuses(cases, [noisy, right]) == statuses(cases, noisy + right) == ["equal"] * 3


def test_one_builds_pass_never_mends_anothers_result(batch):
    cases, right, wrong = batch
    assert len(builds_in([right, wrong, right])) == 2
    assert statuses(cases, [wrong.replace(b"equal", b"eqal", 1), right])[0] == "failed"
    lines = wrong.splitlines(keepends=True)
    assert statuses(cases, [b"".join(lines[:3] + lines[6:]), right]) == ["equal"] * 3 + ["failed"]


def test_a_rerun_does_not_mend_a_hang(batch):
    cases, right, _ = batch
    assert statuses(cases, [b"".join(right.splitlines(keepends=True)[:4]), right])[1] == "failed"

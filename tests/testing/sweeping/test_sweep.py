import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

from oneop import Error, Interpreter, SingleOpModel, UsageError, f32
from oneop.schema.reader import load
from oneop.testing import Case, merge_reports, sweep
from oneop.testing.backends.backend import Backend, LoadError, failure, wording
from oneop.testing.checking.keys import covers
from oneop.testing.sweeping.replayed import KnownCases
from oneop.testing.sweeping.workers import WorkerPool

OPS = ["ABS", "NEG", "SIN"]


class Mock:
    """`faults` say what it does for an operator."""

    def __init__(self, **faults):
        self.faults, self.models = faults, []

    def compile(self, content):
        self.models.append(content)
        model = load(content)
        fault = self.faults.get(str(model.op(model.subgraphs[0].operators[0])))
        if isinstance(fault, BaseException):
            raise fault
        run = Interpreter(model_content=content, target="reference").run
        return lambda x: [y + np.float32(fault == "wrong") for y in run(x)]


def run(backend, ops=OPS, **how):
    return sweep(backend, ops, f32, cases=2, shrink_calls=6, pin={"rank": 1}, **how)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def keys(result):
    return [failure["key"] for row in result.rows for failure in row["failures"]]


def test_only_new_failures_count_on_another_seed():
    faults = {"ABS": "wrong", "NEG": ValueError("no 17")}
    old = run(Mock(**faults), report="old.jsonl")
    again = run(mock := Mock(**faults), baseline="old.jsonl", seed=1)
    assert (old.status, again.status, keys(again)) == ("failed", "passed", keys(old))
    assert old.rows[0]["failures"][0]["case"]["operators"][0]["op"] == "ABS"
    assert (
        load(mock.models[0]).subgraphs[0].tensors[0].shape
        == old.rows[0]["failures"][0]["case"]["operators"][0]["inputs"][0]["shape"]
    )
    worse = run(Mock(ABS=KeyError(), SIN="wrong"), baseline="old.jsonl")
    assert worse.status == "failed"
    assert [line.split("-")[0].split(": o")[0] for line in worse.news()[1:]] == [
        "New: SIN/float32/values",
        "New: ABS/float32/exception",
        "Fixed: NEG/float32/exception",
    ]


def test_a_known_case_that_the_search_misses_stays_in_the_report():
    run(Mock(ABS="wrong"), report="old.jsonl")
    kept = run(Mock(ABS="wrong"), baseline="old.jsonl", where=lambda p: False, save="found")
    assert keys(kept) == ["ABS/float32/values"]
    assert Case.load("found/abs_float32/failure_1").replay(Mock(ABS="wrong"))


def test_a_row_that_is_now_declined_is_listed_and_not_fixed():
    run(Mock(ABS="wrong"), report="old.jsonl")
    result = run(Mock(ABS=NotImplementedError(), NEG=NotImplementedError()), baseline="old.jsonl")
    assert result
    assert result.news()[1:] == ["Now declined: ABS/float32", "Now declined: NEG/float32"]


def test_a_known_fault_hides_no_other_in_its_row():
    def pool(*faults):
        def compile(content):
            options = load(content).subgraphs[0].operators[0].options
            has = {"stride": options.stride_w > 1, "activation": bool(options.fused_activation_function)}
            run = Interpreter(model_content=content, target="reference").run
            return lambda x: [run(x)[0] + np.float32(any(has[fault] for fault in faults))]

        return SimpleNamespace(compile=compile)

    pin = {"batch": 1, "channels": 1, "stride": [1, 2], "activation": ["NONE", "RELU"]}
    how = {"cases": 30, "shrink_calls": 40, "pin": pin | {"height": 2, "width": 2, "filter": 1}}
    sweep(pool("stride"), "MAX_POOL_2D", f32, report="old.jsonl", **how)
    result = sweep(pool("stride", "activation"), "MAX_POOL_2D", f32, baseline="old.jsonl", **how)
    news = {x["key"].split("/")[-1]: x["is_new"] for x in result.rows[0]["failures"]}
    assert {is_new for needs, is_new in news.items() if "stride" in needs} == {False}
    assert {is_new for needs, is_new in news.items() if "activation" in needs} == {True}


def test_another_message_from_the_same_line_is_new():
    def raising(message, **how):
        return run(Mock(ABS=RuntimeError(message)), "ABS", **how)

    raising("bad layout of Add_12 [1, ?, 3] in /tmp/abc/m.tflite", report="old.jsonl")
    assert raising("bad layout of Add_7 [] in /tmp/xyz/m.tflite", baseline="old.jsonl")
    assert not raising("out of registers", baseline="old.jsonl")
    assert wording("shapes (2,3) (4,) differ on 'axis' -1.") == "shapes differ on axis"


def test_a_process_that_ends_badly_goes_by_its_last_words():
    def causes(status, *logs):
        return len({failure("cc", status, log).cause for log in logs})

    assert causes(1, b"error: bad layout\n1 problem", b"error: out of registers\n1 problem") == 2
    assert causes(1, b"fusing RELU\nerror: 3 is too wide", b"error: 17 is too wide") == 1
    assert causes(-signal.SIGABRT, b"Assertion `rank < 4' failed.", b"Assertion `is_dense' failed.", b"") == 3
    assert causes(-signal.SIGABRT, b"free(): invalid pointer", b"corrupted top size") == 1


def test_a_row_in_which_far_more_models_fail_is_new():
    (row,) = sweep(Mock(ABS="wrong"), "ABS", f32, cases=20, shrink_calls=0, report="all.jsonl").rows
    for failed, status in ((17, "passed"), (3, "failed")):
        Path("old.jsonl").write_text(json.dumps(row | {"failed": failed}))
        result = merge_reports("all.jsonl", baseline="old.jsonl")
        assert result.status == status
    assert "Worse: ABS/float32: 20 of 20 models fail, and in the baseline 3 of 20" in result.news()
    assert merge_reports("old.jsonl", baseline="all.jsonl")


def test_compiling_does_not_call_wrong_values_fixed():
    run(Mock(ABS="wrong"), "ABS", report="old.jsonl")
    assert run(Mock(ABS="wrong"), "ABS", baseline="old.jsonl", compile_only=True).rows[0]["fixed"] == []


@pytest.mark.parametrize("calls", [1, 12])
@pytest.mark.parametrize("graphs", [False, True])
def test_an_interrupted_row_saves_and_reports_what_it_found(calls, graphs):
    class Interrupted(Mock):
        def compile(self, content):
            self.models.append(content)
            raise KeyboardInterrupt if len(self.models) > calls else ValueError("no")

    with pytest.raises(KeyboardInterrupt, match=r"(?s)findings so far.*ValueError.*Saved"):
        sweep(Interrupted(), "ABS", f32, graphs=graphs, report="r.jsonl", save="found")
    assert "/exception-" in Case.load("found/failure_1").failure


def test_a_known_failure_covers_only_its_like():
    known = "CONV_2D/int8/values/dilation"
    assert covers(known, "CONV_2D/int8/values/dilation+stride")
    assert covers(known, "CONV_2D/int8/one-step")
    assert not covers(known, "CONV_2D/int8/values/stride")
    assert not covers("CONV_2D/int8/one-step", "CONV_2D/int8/values")
    assert not covers(known, "CONV_2D/int8/crash")


def test_results_do_not_depend_on_the_split():
    whole = run(Mock(NEG="wrong"), report="whole.jsonl", save="found")
    with ThreadPoolExecutor(2) as pool:
        assert run(Mock(NEG="wrong"), keep_going=True, save="found", executor=pool).rows == whole.rows
    for k in (2, 1):
        run(Mock(NEG="wrong"), report=f"{k}.jsonl", save="found", shard=(k, 2))
    assert merge_reports(["2.jsonl", "1.jsonl"]).to_dict() == whole.to_dict()
    assert Case.load("found/neg_float32/failure_1").failure == "NEG/float32/values"
    assert merge_reports("1.jsonl").status == "incomplete"
    assert merge_reports(["2.jsonl", "1.jsonl"], baseline="whole.jsonl")


def test_jobs_run_in_other_processes():
    with WorkerPool(1) as pool:
        assert run("reference", "NEG", executor=pool).rows == run("reference", "NEG").rows


def test_an_interrupted_sweep_keeps_its_rows():
    with pytest.raises(KeyboardInterrupt):
        run(Mock(NEG=KeyboardInterrupt()), report="r.jsonl", junit="j.xml")
    assert [json.loads(line)["op"] for line in Path("r.jsonl").read_text().splitlines()] == ["ABS"]
    assert ElementTree.parse("j.xml").find("*/*/error").get("message") == "2 of 3 rows are missing."
    Path("r.jsonl").write_text(Path("r.jsonl").read_text() + '{"format": "oneop row", "vers')
    assert merge_reports("r.jsonl").missing == 2


def test_a_backends_words_stay_text_in_the_documents():
    run(Mock(ABS=ValueError("<script>\x1b\0\udc80"), SIN=NotImplementedError()), junit="j.xml", html="r.html")
    suite = ElementTree.parse("j.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert "<script>\\x1b" in suite.find("*/failure").text
    page = Path("r.html").read_text()
    assert all(part in page for part in ('href="#failure-1"', 'id="failure-1"', "&lt;script&gt;\\x1b"))


def test_the_folder_loses_stale_failures_and_nothing_of_the_users():
    run(Mock(ABS="wrong", NEG="wrong"), save="found")
    shutil.copytree("found/abs_float32", "found/keep")
    Case.record(SingleOpModel("SIN", f32[2])).save("found/sin_float32")
    Path("found/neg_float32/notes.txt").touch()
    assert run(Mock(), "SIN", save="found")
    assert sorted(x.parent.name for x in Path("found").rglob("case.json")) == ["keep", "sin_float32"]
    assert Path("found/neg_float32/notes.txt").exists()


def test_a_model_that_cannot_be_loaded_is_no_pass():
    class Picky(Backend):
        name, message = "picky", "allocation failed"

        def compile(self, content):
            if load(content).op(load(content).subgraphs[0].operators[0]).name == "NEG":
                raise LoadError(self.message)
            return lambda inputs, like: (like, frozenset())

    assert run(Picky(), report="old.jsonl").status == "incomplete"
    assert run(Picky(), baseline="old.jsonl")
    assert run(Picky(), contract={"declined": "allocation failed"})
    Picky.message = "Type INT8 is not supported"
    assert run(Picky())


def test_compile_only_runs_nothing():
    result = run(Mock(ABS="wrong", NEG=NotImplementedError(), SIN=ValueError()), compile_only=True)
    assert "none run. Rows: 1 failed, 1 declined, 1 compiled." in str(result)


def test_what_is_not_claimed_is_no_gap():
    assert run(Mock(NEG="wrong"), contract={"NEG": {"claimed": False}}, strict=True).totals["unclaimed"] == 1


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"report": "old.jsonl", "baseline": "old.jsonl"}, "is an input"),
        ({"report": "m.tflite"}, "is a model"),
        ({"report": "x", "html": "x"}, "two reports"),
        ({"junit": "none/j.xml"}, "cannot write"),
        ({"baseline": "m.tflite"}, "is not JSON"),
        ({"shard": (0, 2)}, "from 1 to N"),
    ],
)
def test_bad_files_are_refused_before_any_work(how, message):
    Path("old.jsonl").touch()
    SingleOpModel("NEG", f32[1]).save("m.tflite")
    with pytest.raises(Error, match=message):
        run(mock := Mock(), **how)
    assert not mock.models


def test_graphs_hold_only_the_operators_that_are_claimed():
    contract = {"claimed": False, "ADD": {"claimed": True}, "NEG": {"claimed": True}}
    (row,) = sweep("reference", types=f32, graphs=True, cases=2, contract=contract).rows
    assert (row["compared"], set(row["coverage"]["tried"]["operator"]) <= {"ADD", "NEG"}) == (2, True)


def test_any_damage_to_a_report_is_refused_or_harmless():
    (row,) = run(Mock(ABS="wrong"), "ABS").rows
    for record in (row, row["failures"][0], row["failures"][0]["case"]):
        for name, value in list(record.items()):
            for record[name] in (None, -1, "a/b", [[1]], {"x": None}):
                Path("r.jsonl").write_text(json.dumps(row) + "\n")
                with suppress(Error):
                    str(merge_reports("r.jsonl", junit="j.xml", baseline="r.jsonl"))
                with suppress(Error):
                    KnownCases("r.jsonl")
            record[name] = value


def test_a_damaged_report_is_refused():
    (row,) = run(Mock(ABS="wrong"), "ABS").rows
    Path("r.jsonl").write_text(json.dumps(row | {"failures": [{}]}) + "\n")
    with pytest.raises(UsageError, match="line 1, is damaged: 'key' is missing"):
        merge_reports("r.jsonl")

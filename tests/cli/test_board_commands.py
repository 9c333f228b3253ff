import io
import os
from pathlib import Path

import pytest
from bench import network
from boards import log_of, manuals_kernel, needs_gcc

GENERATE = "generate fully_connected --type i8 --rounding tflm --max-bytes 2K -o cases --cases"


@needs_gcc
def test_from_cases_to_a_report(oneop, monkeypatch):
    assert "saved 30 cases" in oneop(*GENERATE.split(), 30, "--pin", "weights=INT8,INT4").out
    assert "batch0.c: 30 cases" in oneop("export", "cases", "--format", "c", "-o", "board").out
    Path("right.log").write_bytes(log_of(Path("board"), manuals_kernel()))
    right = oneop("replay", "cases", "right.log")
    assert (right.status, "declined (only int8 weights and outputs)" in right.out) == (0, True)
    assert oneop("replay", "cases", "right.log", "--strict").status == 2
    assert len(oneop("replay", "cases", "right.log", "--json").json["cases"]) == 30

    log = log_of(Path("board"), manuals_kernel("output[0] ^= 1;"))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(log)))
    wrong = oneop("replay", "cases", "-")
    assert (wrong.status, "The smallest that differs is" in wrong.out) == (1, True)
    assert "30 cases: 0 equal" in wrong.out

    Path("cut.log").write_bytes(b"".join(Path("right.log").read_bytes().splitlines(keepends=True)[:21]))
    cut = oneop("replay", "cases", "cut.log")
    assert (cut.status, "20 cases not in the log" in cut.out) == (2, True)


@needs_gcc
def test_declining_everything_is_no_pass(oneop):
    oneop(*GENERATE.split(), 2)
    oneop("export", "cases", "-o", "board")
    Path("log").write_bytes(log_of(Path("board")))
    outcome = oneop("replay", "cases", "log")
    assert (outcome.status, outcome.out.splitlines()[-1]) == (2, "2 cases: 0 equal, 2 declined.")


def test_a_budget_names_what_it_leaves_out_and_offers_to_split(oneop):
    oneop(*GENERATE.split(), 30)
    outcome = oneop("export", "cases", "--budget", "20K", "-o", "board")
    kept = int(outcome.out.split()[2])
    assert (outcome.out.count("left out cases"), "--split" in outcome.err) == (30 - kept, True)
    outcome = oneop("export", "cases", "--budget", "20K", "--split", "-o", "board")
    assert ("batch1.c" in outcome.out, "left out" in outcome.out) == (True, False)


def test_cases_like_a_model(oneop):
    network().build().save("net.tflite")
    assert oneop(*GENERATE.split(), 1, "--like", "net.tflite").status == 0
    assert Path("cases/fully_connected_int8_0000/run0_output0.bin").stat().st_size == 16 * 8


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("generate ADD --type int9 -o d", "not a type"),
        ("generate ADD --type string -o d", "no generator"),
        ("generate ADD --type int8 --pin colour=3 -o d", "colour"),
        ("export cases -o all.h", "name a folder"),
        ("export cases --split -o board", "needs a budget"),
        ("export cases --rounding litert -o board", "its own inputs and rounding"),
        ("export cases/fully_connected_int8_0000 --budget 1K -o one.h", "a folder that holds saved cases"),
        ("replay empty.log", "name the cases"),
        ("replay cases empty.log", "no line from the runner"),
        ("replay cases absent.log", "no saved case or log"),
        ("replay cases empty.log --on jit", "not from both"),
    ],
)
def test_mistakes(oneop, line, message):
    oneop(*GENERATE.split(), 1)
    Path("empty.log").write_text("booting\n")
    assert message in oneop(*line.split()).refusal


def test_a_log_may_come_through_a_pipe(oneop):
    oneop(*GENERATE.split(), 3)
    oneop("export", "cases", "--format", "c", "-o", "board")
    log = log_of(Path("board"), manuals_kernel())
    Path("file.log").write_bytes(log)
    reading, writing = os.pipe()
    os.write(writing, log)
    os.close(writing)
    piped = oneop("replay", "cases", f"/dev/fd/{reading}")
    os.close(reading)
    assert "Build: " in piped.out
    assert piped.out == oneop("replay", "cases", "file.log").out

import os
import shlex
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from bench import command

from oneop import custom_op, f32, temporary_kernels

SMALL = "--type", "f32", "--cases", 1, "--pin", "rank=1", "--shrink-calls", 0


@pytest.fixture(autouse=True)
def mine():
    """A target whose ABS is off by a thousandth, and whose NEG is right."""
    with temporary_kernels():
        custom_op("ABS", [f32], target="mine")(lambda x: np.abs(x) + np.float32(1e-3))
        custom_op("NEG", [f32], target="mine")(lambda x: -x)
        yield


def test_a_night_and_the_next(oneop):
    check = "check", "ABS", "NEG", *SMALL, "--on", "mine"
    first = oneop(*check, "--report", "old.jsonl", "-o", "found")
    assert (first.status, "1/2 ABS float32 failed" in first.err) == (1, True)
    assert oneop(*check, "--baseline", "old.jsonl", "--seed", 1, "-o", "found").status == 0
    assert oneop("check", "--merge", "old.jsonl", "--html", "r.html").status == 1
    replay = "replay", "found", "--on", "mine"
    assert [oneop(*replay, *more).status for more in ((), ("--baseline", "old.jsonl"))] == [1, 0]
    assert "Fixed: found" in oneop("replay", "found", "--baseline", "old.jsonl").out


def test_replay_takes_a_contract_and_its_own_baseline(oneop):
    oneop("generate", "ABS", *SMALL[:-2], "-o", "cases")
    replay = "replay", "cases", "--on", "mine"
    Path("old.json").write_text(oneop(*replay, "--json").out)
    assert oneop(*replay, "--baseline", "old.json").status == 0
    Path("c.toml").write_text("[ABS]\nabsolute = 2e-3")
    outcome = oneop(*replay, "--contract", "c.toml")
    assert (outcome.status, "50% of [ABS] absolute = 0.002" in outcome.out) == (0, True)
    Path("c.toml").write_text("[ABS]\nexclude.rank = 1")
    assert "does not claim ABS with rank=1" in oneop(*replay, "--contract", "c.toml").out


def test_replay_gives_a_hang_the_status_of_a_failure(oneop, tmp_path):
    oneop("generate", "ABS", *SMALL[:-2], "-o", "cases")
    sleeper = shlex.join(command(tmp_path, "import time; time.sleep(60)"))
    outcome = oneop("replay", "cases", "--on", sleeper, "--timeout", 0.1)
    assert (outcome.status, "gave no answer" in outcome.out) == (1, True)


def test_a_compiler_gets_the_model_alone_and_may_decline_in_words(oneop, tmp_path):
    (script := tmp_path / "compiler.py").write_text("import sys; (model,) = sys.argv[1:]; print('NPU: 0')")
    check = "check", "ABS", *SMALL, "--compile-only", "--on", shlex.join([sys.executable, "-S", str(script)])
    assert oneop(*check).out.startswith("1 models compile, and none was run")
    Path("c.toml").write_text("declined = ['NPU: 0']")
    assert oneop(*check, "--contract", "c.toml").status == 2


@pytest.mark.skipif(os.name == "nt", reason="Windows ends a process without asking")
def test_a_job_that_is_out_of_time_still_writes_its_reports(oneop):
    custom_op("SIN", [f32], target="mine")(lambda x: signal.raise_signal(signal.SIGTERM))
    outcome = oneop("check", "NEG", "SIN", *SMALL, "--on", "mine", "--junit", "j.xml")
    assert (outcome.status, "1 of 2 rows are missing" in outcome.out) == (130, True)
    assert 'classname="NEG"' in Path("j.xml").read_text()

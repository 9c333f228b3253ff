"""A quick, seeded round of the long runs in fuzz/."""

import subprocess
import sys
from pathlib import Path
from random import Random

import pytest
from mutator import mutate
from starting_models import generated, graphs, types_by_operator
from trial import try_model

import oneop

RUNNER = Path(__file__).parents[2] / "fuzz" / "run.py"


def survivors(contents, random, target):
    """How many mutants still run. Any exception but a refusal fails the test."""
    return sum(try_model(mutate(content, random), target, max_iterations=100) for content in contents)


def test_the_starting_graphs_run(target):
    assert all(try_model(content, target) for content in graphs())


def test_mutants_of_every_operator_run_or_are_refused():
    random = Random(0)
    contents = [generated(op, random) for op in types_by_operator()] * 5
    assert len(contents) / 10 < survivors(contents, random, "reference") < len(contents)


def test_mutants_of_graphs_run_or_are_refused(target):
    contents = graphs() * (60 if target == "reference" else 10)
    assert 0 < survivors(contents, Random(1), target) < len(contents)


def test_mutants_of_compiled_operators_run_or_are_refused():
    pytest.importorskip("llvmlite", reason="llvmlite is not installed")
    random, compiled = Random(2), {kernel.op for kernel in oneop.find(target="jit")}
    contents = [generated(op, random) for op in types_by_operator() if op in compiled] * 2
    assert 0 < survivors(contents, random, "jit") < len(contents)


def test_a_fault_is_not_taken_for_a_refusal():
    with oneop.temporary_kernels():
        oneop.formula("NEG")(lambda plan, x: x[99])
        with pytest.raises(IndexError):
            try_model(oneop.SingleOpModel("NEG", oneop.f32[1]).to_bytes(), "reference")


@pytest.mark.skipif(sys.platform != "linux", reason="the runner's limits need Linux")
def test_the_runner_outlives_each_kind_of_fault_and_reports_it_once(tmp_path):
    code = """
import os, sys, run
def faulty(content, target):
    if content == b"0": os.abort()
    while content == b"1": pass
    return [][0] if content == b"2" else True
run.SECONDS, run.try_model, run.starting_model = 1, faulty, lambda random, models: random
run.Random, run.mutate = lambda seed: b"0122303"[int(seed[2:]):][:1], lambda content, random: content
sys.exit(run.main())
"""
    command = [sys.executable, "-c", code, "--count", "7", "--jobs", "2", "--output", tmp_path]
    done = subprocess.run(command, cwd=RUNNER.parent, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "")
    assert [done.stdout.count(fault) for fault in ("crash (-6)", "timeout", "IndexError")] == [1, 1, 1]
    assert "7 models: 2 ran, 0 were refused, 5 had a fault" in done.stdout
    assert sorted(path.read_bytes() for path in tmp_path.iterdir()) == [b"0", b"1", b"2"]

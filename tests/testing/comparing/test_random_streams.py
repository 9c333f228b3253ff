"""Random numbers are compared only where both sides can draw the same ones."""

import sys

import numpy as np

from oneop import GraphBuilder, SingleOpModel, f32
from oneop.testing import Case, diff, extract, replay


def noisy_branch(**seeds):
    noisy, plain = GraphBuilder(), GraphBuilder()
    noisy.output(noisy.op("ADD", f32[4], noisy.op("RANDOM_UNIFORM", [4], **seeds)))
    plain.output(plain.op("NEG", f32[4]))
    return SingleOpModel("IF", np.array([True]), f32[4], then_subgraph_index=noisy, else_subgraph_index=plain)


def test_a_branch_that_draws_without_a_seed_is_not_compared():
    report = diff(noisy_branch(), "reference")
    assert (report.status, extract(noisy_branch())) == ("incomplete", {})
    assert "without a seed" in str(report)
    assert diff(noisy_branch(seed=1, seed2=2), "reference", runs=2, strict=True).status == "equal"


def test_a_case_without_a_seed_blames_nobody(tmp_path):
    Case.record(noisy_branch()).save(tmp_path)
    (outcome,) = replay(tmp_path)
    assert (outcome.status, "without a seed" in outcome.lines[0]) == ("skipped", True)


def test_a_command_cannot_continue_a_seeded_stream():
    model = SingleOpModel("RANDOM_UNIFORM", [4], seed=1, seed2=2)
    first = Case.record(model).runs[0].outputs[0].tobytes()
    command = [sys.executable, "-c", f"import sys; open(sys.argv[-1], 'wb').write({first!r})"]
    report = diff(model, command, runs=2)
    assert (report.status, report.outputs.runs) == ("equal", 1)

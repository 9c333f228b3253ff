"""Random numbers are compared only where both sides can draw the same ones."""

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
    ((_, status, (reason,)),) = replay(tmp_path)
    assert (status, "without a seed" in reason) == ("skipped", True)

import shlex
from pathlib import Path

import miscompilers
import pytest
from miscompilers import chain

from oneop.testing import Case

BACKEND = f"{miscompilers.__file__}:Miscompiler"


@pytest.fixture(autouse=True)
def model(oneop):
    chain("NEG", "SIN", "COS", "NEG").save("my model.tflite")


def test_diff_names_a_command_that_reduces_with_the_same_options(oneop):
    options = ["--against", BACKEND, "--seed", "3", "--runs", "2", "--tolerance", "0.01"]
    command = oneop("diff", "my model.tflite", *options).out.split("`")[1]
    assert shlex.split(command) == ["oneop", "reduce", "my model.tflite", *options, "-o", "DIR"]
    outcome = oneop(*shlex.split(command)[1:], "--json")
    assert (outcome.status, outcome.json["operators"]) == (1, [1, 2])
    assert "2 operators after" in outcome.err
    assert Case.load("DIR").tolerance == 0.01


def test_a_model_that_does_not_fail(oneop):
    outcome = oneop("reduce", "my model.tflite", "--against", "reference", "-o", "case")
    assert (outcome.status, "nothing to reduce" in outcome.out, Path("case").exists()) == (0, True, False)


def test_a_case_is_not_reduced_over_itself(oneop):
    oneop("extract", "my model.tflite", "--op", "0..3", "-o", "case")
    assert "overwritten" in oneop("reduce", "case", "--against", BACKEND, "-o", "case").refusal
    assert len(miscompilers.ops_of(Case.load("case"))) == 4

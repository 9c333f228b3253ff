import shlex
from pathlib import Path

import numpy as np
import pytest
from bench import command, network

from oneop import custom_op, f32, i8, temporary_kernels
from oneop.testing import Case


@pytest.fixture
def mine():
    """A target with a right NEG and a wrong ABS."""
    with temporary_kernels():
        custom_op("NEG", [f32], target="mine")(lambda x: -x)
        custom_op("ABS", [f32], target="mine")(lambda x: np.maximum(x, 0))
        yield


def test_one_operator_gets_its_coverage(oneop):
    outcome = oneop(
        "check", "conv_2d", "--type", "i8", "--on", "reference", "--cases", 5, "--pin", "filter=3"
    )
    assert (outcome.status, outcome.out.splitlines()[0]) == (0, "5 models agree; 0 were declined")
    assert ["filter_height", "3"] in [line.split() for line in outcome.out.splitlines()]
    assert "Never reached:" in outcome.out


@pytest.mark.usefixtures("mine")
def test_several_operators_get_a_table(oneop):
    arguments = "check", "NEG", "ABS", "EXP", "--type", "f32", "--against", "mine", "--cases", 4
    outcome = oneop(*arguments, "-o", "found")
    rows = {line.split()[0]: line.split()[2] for line in outcome.out.splitlines()[1:4]}
    assert (outcome.status, rows) == (1, {"NEG": "passed", "ABS": "failed", "EXP": "declined"})
    assert Case.load("found/abs_float32").replay("mine")
    report = oneop(*arguments, "--json").json
    assert report["totals"] == {"passed": 1, "failed": 1, "declined": 1, "skipped": 0}
    assert report["results"][0]["failures"][0]["kind"] == "values"
    assert "no kernel of the target" in report["results"][1]["coverage"]["declined"][0]["reason"]


@pytest.mark.usefixtures("mine")
@pytest.mark.parametrize(
    ("arguments", "status"), [("NEG EXP", 0), ("NEG EXP --strict", 2), ("EXP", 2), ("ABS --keep-going", 1)]
)
def test_the_status(oneop, arguments, status):
    assert oneop("check", *arguments.split(), "--type", "f32", "--on", "mine", "--cases", 4).status == status


def test_with_no_operator_named_all_are_covered(oneop):
    report = oneop("check", "--type", "string", "--against", "reference", "--cases", 1).out
    assert {"EQUAL", "GATHER"} <= {line.split()[0] for line in report.splitlines() if " passed " in line}


def test_a_model_chooses_the_operators(oneop):
    network().save("net.tflite")
    report = oneop("check", "--like", "net.tflite", "--against", "reference", "--cases", 2, "--json").json
    forms = [(row["op"], row["type"], row["compared"]) for row in report["results"]]
    assert forms == [(op, "INT8", 2) for op in ("CONV_2D", "ADD", "RESHAPE", "FULLY_CONNECTED")]
    assert "the models have no MUL" in oneop("check", "MUL", "--like", "net.tflite", "--on", "jit").refusal


def test_an_operator_that_lacks_a_pinned_feature_is_skipped(oneop):
    arguments = "--type", "i8", "--against", "reference", "--cases", 1, "--pin", "filter=3"
    report = oneop("check", "ADD", "MAX_POOL_2D", *arguments, "--json").json
    assert [row["status"] for row in report["results"]] == ["skipped", "passed"]
    assert "no 'filter' to pin" in oneop("check", "ADD", *arguments).refusal


def test_a_commands_failure_is_printed_as_text_and_saved(oneop, tmp_path):
    failing = shlex.join(command(tmp_path, "sys.exit('\\x1b[2Jbroken')"))
    pins = "--pin", "rank=1", "--pin", "channels=1"
    outcome = oneop("check", "ABS", "--type", "int8", "--against", failing, *pins, "-o", "found")
    assert (outcome.status, "broken" in outcome.out, "\x1b" in outcome.out) == (1, True, False)
    assert Case.load("found").runs[0].inputs[0].dtype == i8.dtype


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("CONV2D", "did you mean CONV_2D?"),
        ("ADD --type int7", "not a type"),
        ("CONV_2D --type string", "it has FLOAT32"),
        ("ADD --pin rank", "a pin is NAME=VALUE"),
        ("--like none.tflite", "none.tflite"),
    ],
)
def test_bad_arguments_are_refused(oneop, arguments, message):
    assert message in oneop("check", *arguments.split(), "--against", "reference").refusal


@pytest.mark.usefixtures("mine")
def test_graphs(oneop):
    arguments = "check", "--graphs", "NEG", "ADD", "--cases", 3, "--against"
    report = oneop(*arguments, "reference", "--json").json
    assert [(x["type"], x["compared"]) for x in report["results"]] == [("FLOAT32", 3), ("INT8", 3)]
    assert set(report["results"][0]["coverage"]["tried"]["operator"]) <= {"NEG", "ADD"}
    outcome = oneop(*arguments[:3], "ABS", *arguments[4:], "mine", "--type", "f32", "-o", "found")
    assert outcome.status == 1
    assert Case.load("found").replay("mine")
    assert oneop("generate", "NEG", "ADD", "--type", "f32", "-o", "cases").status == 2


@pytest.mark.parametrize(("op", "types"), [("ADD", {"float32", "int8"}), ("ATAN2", {"float32"})])
def test_graphs_are_generated_on_the_types_that_check_tries(oneop, op, types):
    assert oneop("generate", "--graphs", op, "--cases", 1, "-o", "cases").status == 0
    assert {path.name.split("_")[1].lower() for path in Path("cases").glob("graph_*")} == types
    assert "--type" in oneop("generate", op, "-o", "cases").refusal

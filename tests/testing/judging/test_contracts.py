import re
from contextlib import suppress

import numpy as np
import pytest

from oneop import GraphBuilder, Interpreter, SingleOpModel, UsageError, f32, i8, u8
from oneop.schema.enums import Op
from oneop.schema.reader import load
from oneop.testing import Case, check, check_graphs, diff, generate_cases, reduce
from oneop.testing.generate.claims import Claims, contract_of
from oneop.testing.judging.contracts import Contract


class Off:
    """oneop, with the first output's codes moved towards 0."""

    def __init__(self, steps=1, rounding="litert"):
        self.steps, self.rounding = steps, rounding

    def compile(self, model):
        run = Interpreter(model_content=model, target="reference", rounding=self.rounding).run
        return lambda *inputs: [y - np.sign(y) * y.dtype.type(self.steps) for y in run(*inputs)]


class Seeing:
    def __init__(self):
        self.models = []

    def compile(self, model):
        self.models.append(load(model))
        return Interpreter(model_content=model, target="reference").run


def addition():
    q = i8.quantized(0.1)
    return SingleOpModel("ADD", q[2, 8], q[2, 8], output=q)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step = 1", "step is unknown; did you mean steps? The keys are claimed, pin"),
        ("[CONV2D]", "did you mean CONV_2D?"),
        ("[ADD.int9]", "[ADD] int9 is unknown; did you mean int8?"),
        ("[int8.ADD]", "An operator comes before its type"),
        ("[ADD.int8]\nsteps = 0.5", "[ADD.int8] steps is a whole number of 0 or more; got 0.5"),
        ("ulps = nan", "ulps is a number"),
        ("rounding = 'up'", "rounding is one of litert"),
        ("declined = ['']", "declined is a list of messages"),
        ("ADD = 1", "ADD is a table"),
        ("[int8]\n[i8]", "two tables for [int8]"),
        ("every_bit = true\nulps = 1", "every_bit and ulps"),
        ("[NEG]\npin.rnak = 1", "[NEG] pin.rnak: there is no such feature; NEG has batch, channels"),
        ("[NEG]\nexclude.values = 'odd'", "exclude.values: values is one of random"),
        ("steps =", "is not TOML"),
    ],
)
def test_a_mistake_names_its_key_and_the_choices(tmp_path, text, message):
    (path := tmp_path / "c.toml").write_text(text)
    with pytest.raises(UsageError, match=re.escape(message)):
        check("NEG", f32, "reference", contract=path)


@pytest.mark.parametrize("junk", [None, True, -1.5, 10**30, "", "..", "1x", [], [[]], [[1, "a"]], {"a": {}}])
def test_any_value_is_refused_or_taken(junk):
    keys = "claimed", "declined", "rounding", "steps", "ulps", "pin", "int8"
    features = [{key: {name: junk}} for key in ("pin", "exclude") for name in ("rank", "values")]
    for table in [*({key: junk} for key in keys), *features]:
        with suppress(UsageError):
            claims = Claims(contract_of({"NEG": {"f32": table}}))
            assert isinstance(claims.why_unclaimed((Op.NEG, f32.type), {"rank": 1, "values": "ties"}), str)


def test_a_file_from_windows_reads_the_same(tmp_path):
    for encoding in ("utf-8-sig", "utf-16"):
        (path := tmp_path / "c.toml").write_bytes("[add.i8]\r\nsteps = 1\r\n".encode(encoding))
        assert Contract.of(path).tables == {(Op.ADD, i8.type): {"steps": 1}}


def test_the_most_specific_table_decides():
    contract = Contract.of(
        {"steps": 3, "ulps": 2, "int8": {"steps": 2}, "ADD": {"every_bit": True, "i8": {"steps": 1}}}
    )
    steps = [contract.allowance(op, x.type).steps for op in (Op.ADD, Op.MUL) for x in (i8, u8)]
    assert steps == [1, 0, 2, 3]
    assert contract.allowance(Op.ADD, f32.type).every_bit
    assert (contract.allowance(Op.MUL, f32.type).ulps, contract.allowance(Op.MUL, f32.type).tolerance) == (
        2,
        0,
    )


def test_steps_for_every_operator_excuse_no_index():
    model, contract = SingleOpModel("ARG_MAX", i8.quantized(1)[4, 9], np.int32(1)), {"int8": {"steps": 1}}
    assert diff(model, Off(), contract=contract).status == "differs"


def test_an_allowance_holds_everywhere_and_its_use_is_reported():
    contract, clause = {"ADD": {"int8": {"steps": 2}}}, "[ADD.int8] steps = 2"
    verdict = check("ADD", i8, Off(), cases=3, contract=contract)
    assert (verdict.status, verdict.allowances_used) == ("passed", {clause: 0.5})
    report = diff(addition(), Off(), contract=contract)
    assert (report.status, f"50% of {clause}" in str(report)) == ("equal", True)
    assert reduce(addition(), Off(), contract=contract)
    assert not reduce(addition(), Off(3), contract=contract, max_calls=40)
    assert check_graphs(i8, Off(), ops=["ADD"], cases=2, contract={"steps": 1})


def test_a_generated_case_keeps_its_allowance(tmp_path):
    generate_cases("ADD", i8, tmp_path, cases=1, contract={"ADD": {"steps": 1}, "MUL": {"steps": 9}})
    case = Case.load(tmp_path / "add_int8_0000")
    assert (bool(case.replay(Off(1))), bool(case.replay(Off(2)))) == (False, True)
    assert list(case.contract.tables) == [(Op.ADD, None)]


def test_rounding_goes_by_operator_and_type():
    contract, backend = {"MUL": {"uint8": {"rounding": "xnnpack"}}}, Off(0, "xnnpack")
    assert not check("MUL", u8, backend, cases=10, shrink_calls=0)
    assert check("MUL", u8, backend, cases=10, contract=contract)
    assert check("MUL", u8, "reference", cases=10, contract=contract)
    mixed = Contract.of({"rounding": "tflm", **contract})
    assert mixed.rounding([(Op.MUL, u8.type), (Op.ADD, u8.type)], "litert") == {"*": "tflm", "MUL": "xnnpack"}
    with pytest.raises(UsageError, match="'single' here and 'tflm' in the contract"):
        check("MUL", u8, backend, rounding="single", contract=mixed)


def test_pins_and_exclusions_steer_the_search():
    contract = {"exclude": {"axis": "..-1"}, "MEAN": {"pin": {"rank": "2..3"}}}
    verdict = check("MEAN", f32, seeing := Seeing(), cases=10, contract=contract)
    assert (verdict.compared, verdict.declined, set(verdict.coverage.tried["rank"])) == (10, 0, {2, 3})
    axes = [x.data(x.subgraphs[0].tensors[x.subgraphs[0].operators[0].inputs[1]]) for x in seeing.models]
    constants = [np.frombuffer(data, np.int32) for data in axes if data is not None]
    assert constants
    assert all((each >= 0).all() for each in constants)


def test_an_operator_that_is_not_claimed_is_skipped_in_a_model():
    graph = GraphBuilder()
    graph.output(graph.op("MEAN", graph.op("NEG", f32[2, 3]), np.int32([-1])))
    report = diff(graph, seeing := Seeing(), contract={"MEAN": {"exclude": {"axis": "..-1"}}})
    assert [x.status for x in report.operators] == ["equal", "skipped"]
    assert "does not claim MEAN with axis=-1" in str(report)
    assert len(seeing.models) == 1


def test_a_named_message_means_declined():
    def picky(p, x):
        if x.ndim > 2:
            raise ValueError(f"rank {x.ndim}\n   is too high")
        return -x

    assert not check(
        "NEG", f32, picky, cases=10, contract={"ABS": {"declined": "is too high"}}, shrink_calls=0
    )
    verdict = check("NEG", f32, picky, cases=10, contract={"NEG": {"declined": "is too high"}})
    assert (verdict.status, verdict.declined > 0) == ("passed", True)

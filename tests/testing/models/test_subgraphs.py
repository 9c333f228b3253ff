import numpy as np
import pytest
from bench import needs
from signed import two_signatures

from oneop import Interpreter, UsageError, load
from oneop.testing import Case, diff, export, extract
from oneop.testing.models.subgraphs import signature_content

B, A = np.float32([5, 7]), np.float32([1, 2])


def test_a_signature_becomes_a_model_with_only_what_it_calls():
    model = load(signature_content(two_signatures(), "decode"))
    assert len(model.subgraphs) == 3
    assert Interpreter(model, target="reference").run(B, A)[0].tolist() == [4, 5]


def test_the_main_signature_keeps_the_file():
    content = two_signatures().to_bytes()
    assert signature_content(content, "encode") == content
    with pytest.raises(UsageError, match=r"no signature 'x'; it has \['encode', 'decode'\]"):
        signature_content(content, "x")


def test_golden_values_reach_a_signature(tmp_path):
    model = two_signatures()
    cases = extract(model, B, A, signature="decode")
    assert [case.runs[0].outputs[0].tolist() for case in cases.values()] == [[-4, -5], [4, 5]]
    assert cases[1].replay() == Case.record(model, signature="decode").replay() == []
    export(model, tmp_path / "decode.npz", B, A, signature="decode")
    with np.load(tmp_path / "decode.npz") as golden:
        assert (golden["op0_op"], golden["output0"].tolist()) == ("SUB", [4, 5])


@needs("litert")
def test_diff_covers_every_signature():
    report = diff(two_signatures(), "litert", runs=2, strict=True)
    assert [(x.signature, x.op, x.runs) for x in report.operators] == [
        ("encode", "ABS", 2),
        ("decode", "SUB", 2),
        ("decode", "IF", 2),
    ]
    assert (report.status, report.not_compared()) == ("equal", [])
    assert "The outputs of signature 'decode' agree." in report.summary()


def test_a_difference_in_a_later_signature_decides():
    def kernel(parameters, *operands):
        return abs(operands[-1])

    report = diff(two_signatures(), kernel)
    assert (report.status, str(report.first)) == ("differs", "op 0 (SUB) of signature 'decode'")
    as_json = report.to_dict()
    assert as_json["operators"][as_json["first"]]["op"] == "SUB"
    assert "<h2>Signature decode</h2>" in report.to_html()
    chosen = diff(two_signatures(), kernel, signature="encode", strict=True)
    assert chosen.status == "equal"
    assert "Signature 'decode' was not compared: another was chosen." in chosen.summary()


def test_a_signature_that_oneop_cannot_run_is_no_all_clear():
    model = two_signatures()
    model.subgraphs[1].tensors[0].shape = [3]
    report = diff(model, "reference")
    assert (report.status, report.outputs.status) == ("incomplete", "equal")
    assert "signature 'decode' were not compared: oneop cannot run it" in str(report)


def test_a_dump_says_that_it_covers_one_signature(tmp_path):
    A.tofile(tmp_path / "0.bin")
    A.tofile(tmp_path / "1.bin")
    report = diff(two_signatures(), tmp_path)
    assert (report.status, "'decode' were not compared" in str(report)) == ("equal", True)
    assert diff(two_signatures(), tmp_path, strict=True).status == "incomplete"

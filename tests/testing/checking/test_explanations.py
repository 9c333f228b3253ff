import numpy as np
from bench import needs

from oneop import Interpreter, f32, i8
from oneop.testing import check


class Rounded:
    def __init__(self, rounding):
        self.rounding = rounding

    def compile(self, model):
        return Interpreter(model_content=model, target="reference", rounding=self.rounding).run


class Broken:
    def compile(self, model):
        raise RuntimeError(object())


def test_the_rounding_that_would_pass_is_named():
    (failure,) = check("MUL", i8, Rounded("single"), shrink_calls=10).failures
    assert "single" in failure.roundings
    assert f"--rounding {failure.roundings[0]}" in str(failure)
    assert f"--rounding {failure.roundings[0]}" in failure.summary


def test_none_is_named_for_another_fault():
    (failure,) = check("ABS", i8, lambda p, x: x, shrink_calls=10).failures
    assert not failure.roundings


@needs("tflm")
def test_a_known_fault_is_named_and_its_profile_avoids_it():
    (failure,) = check("DEQUANTIZE", i8, "tflm", shrink_calls=5).failures
    assert "a scale for each channel" in failure.to_dict()["known"][0]
    assert check("DEQUANTIZE", i8, "tflm", cases=20, rounding="tflm")


def test_a_report_has_no_address():
    report = str(check("WHILE", f32, Broken(), shrink_calls=0))
    assert "=graph(" in report
    assert "0x" not in report


def test_the_value_that_matters_is_shown_by_its_place():
    def wrong_at_the_end(p, x):
        return np.append(-x[:-1], 2 * x[-1])

    verdict = check("NEG", f32, wrong_at_the_end, pin={"rank": 1, "channels": 200})
    assert f"input 0: all 0.0, but {verdict.case.runs[0].inputs[0][-1]!s} at [199]" in str(verdict)

import numpy as np
import pytest
from bench import needs

from oneop import Interpreter, SingleOpModel, f32, i8
from oneop.schema.reader import load
from oneop.testing import check, generate_cases
from oneop.testing.generate.search.files import STYLES


class Reader:
    """A right runtime, but for the files that `trips` picks."""

    def __init__(self, trips):
        self.trips = trips

    def compile(self, model):
        if self.trips(load(model)):
            raise ValueError("cannot read it")
        return Interpreter(model_content=model, target="reference").run


def operator(model):
    return model.subgraphs[0].operators[0]


@pytest.mark.parametrize(
    ("op", "trips", "quirk"),
    [
        ("QUANTIZE", lambda model: operator(model).options is None, "no table for default options"),
        ("FULLY_CONNECTED", lambda model: -1 in operator(model).inputs, "-1 for an omitted bias"),
        ("NEG", lambda model: model.subgraphs[0].inputs != [0], "tensors in reverse order"),
    ],
)
def test_a_fault_in_a_reader_is_found_and_its_quirk_named(op, trips, quirk):
    assert f"Its file has {quirk}." in str(check(op, f32, Reader(trips), shrink_calls=20))


@pytest.mark.parametrize("runtime", [pytest.param(x, marks=needs(x)) for x in ("litert", "tflm")])
def test_runtimes_read_every_style(runtime):
    pin = {"file": list(STYLES), "weights": i8}
    verdict = check("FULLY_CONNECTED", i8, runtime, cases=12, rounding=runtime, pin=pin)
    assert verdict
    assert (verdict.declined, set(verdict.coverage.tried["file"])) == (0, set(STYLES))


def test_like_keeps_a_layer_as_it_is():
    model = load(SingleOpModel("QUANTIZE", f32[4], output=i8.range(-1, 1)).to_bytes())
    operator(model).builtin_options, model.operator_codes[0].version = None, 2
    first, *others = (load(x.content) for x in generate_cases("QUANTIZE", f32, cases=6, like=model))
    assert (operator(first).options, first.operator_codes[0].version) == (None, 2)
    assert any(operator(x).options is None for x in others)


def test_a_convolution_without_a_bias_has_none_in_its_file():
    (case,) = generate_cases("CONV_2D", i8, cases=1, pin={"bias": "none"})
    model = load(case.content)
    assert (len(operator(model).inputs), len(model.subgraphs[0].tensors)) == (2, 3)
    assert np.array_equal(
        Interpreter(model_content=case.content).run(*case.runs[0].inputs), case.runs[0].outputs
    )

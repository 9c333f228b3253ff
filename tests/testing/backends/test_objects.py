import os

import numpy as np
import pytest
from bench import recurrent

from oneop import Interpreter, SingleOpModel, UsageError, f32, string
from oneop.testing import Case, check, isolated
from oneop.testing.backends.backend import BackendError, DeclinedError
from oneop.testing.backends.choosing import backend_for

NEG = SingleOpModel("NEG", f32[2])
ONE = [np.ones((1, 1), np.float32)]
FILE = """
import os, oneop, oneop.testing
from neighbour import SIGN

class Runtime:
    def compile(self, model):
        return oneop.Interpreter(model_content=model, target="reference").run

class Fragile:
    def compile(self, model):
        os.abort()

@oneop.testing.isolated
def kernel(p, x):
    return SIGN * x
"""


class Runtime:
    def compile(self, model):
        return Interpreter(model_content=model, target="reference").run


class Giving:
    def __init__(self, run):
        self.compile = lambda model: run


@pytest.mark.parametrize("is_isolated", [False, True])
def test_state_is_kept_between_runs_until_a_reset(is_isolated):
    if is_isolated:
        pytest.importorskip("cloudpickle")
    with backend_for(isolated(Runtime)() if is_isolated else Runtime()) as backend:
        session = backend.open(recurrent().to_bytes())
        assert (backend.name, [session(ONE)[0].item() for _ in range(2)]) == ("Runtime", [1, 2])
        session.reset()
        assert session(ONE)[0].item() == 1


def test_an_object_is_checked_like_a_function():
    assert check("NEG", f32, Runtime(), cases=3)
    assert check("NEG", f32, Giving(lambda x: x)).failures[0].kind == "values"


def test_it_may_overwrite_its_inputs_and_give_a_bare_array():
    case = Case.record(NEG, [1, 2])
    assert case.replay(Giving(lambda x: np.negative(x, out=x))) == []
    assert case.runs[0].inputs[0].tolist() == [1, 2]


def test_text_may_come_in_any_of_numpys_types():
    case = Case.record(SingleOpModel("RESHAPE", string[1], [1]), ["é"])
    assert case.replay(Giving(lambda x: np.array(["é"]))) == []


def decline(x):
    raise NotImplementedError("not yet")


@pytest.mark.parametrize(
    ("run", "error", "message"),
    [
        (decline, DeclinedError, "Giving does not take it: not yet"),
        (lambda x: 1 / 0, BackendError, "raised ZeroDivisionError at test_objects.py"),
        (lambda x: {"y": x}, BackendError, "returned dict, and not a list"),
        (lambda x: [x, x], BackendError, "2 arrays for 1 outputs"),
        (None, BackendError, r"compile\(\) returned NoneType"),
    ],
)
def test_what_goes_wrong_is_named(run, error, message):
    with pytest.raises(error, match=message):
        Case.record(NEG).replay(Giving(run))


def test_a_name_in_a_file_runs_in_a_worker(tmp_path):
    (tmp_path / "neighbour.py").write_text("SIGN = -1")
    (file := tmp_path / "my backends.py").write_text(FILE)
    case = Case.record(NEG)
    assert case.replay(f"{file}:Runtime") == case.replay(f"{file}:kernel") == []
    with pytest.raises(BackendError, match="0xC0000409" if os.name == "nt" else "SIGABRT"):
        case.replay(f"{file}:Fragile")
    with pytest.raises(UsageError, match=r"cannot load SIGN .* neither a function nor"):
        case.replay(f"{file}:SIGN")

import ctypes
from functools import partial

import numpy as np
import pytest

from oneop import SingleOpModel, UsageError, f32, i8, kernel, temporary_kernels
from oneop.testing import Case, check, isolated

PLAIN = {"activation": "NONE"}


def reading(offset):
    """A right NEG that also reads one byte, counted from the end or, if negative, from the start."""

    def negate(*arguments):
        x = arguments[-1]
        ctypes.string_at(x.ctypes.data + offset + (x.nbytes if offset >= 0 else 0), 1)
        return -x

    return negate


class Runtime:
    def __init__(self, offset):
        self.run = reading(offset)

    def compile(self, model):
        return self.run


@pytest.mark.parametrize(
    ("code", "offset", "slack", "message"),
    [
        (reading, 0, 0, "past the end of input"),
        (reading, -1, 16, "before the start of input"),
        (reading, 8, 8, "more than 8 bytes past the end of input"),
        (Runtime, 0, 0, "past the end of input 0"),
    ],
)
def test_a_read_past_either_end_is_named(code, offset, slack, message):
    pytest.importorskip("cloudpickle")
    contract = {"overread_bytes": slack}
    (failure,) = check("NEG", f32, isolated(code(offset)), contract=contract, shrink_calls=0).failures
    assert failure.kind == "overread"
    assert message in str(failure)


@pytest.mark.parametrize("code", [reading, Runtime])
def test_a_contract_allows_a_few_bytes(code):
    pytest.importorskip("cloudpickle")
    assert check("NEG", f32, isolated(code(15)), cases=10, contract={"overread_bytes": 16})


@pytest.mark.parametrize("name", ["input", "weights", "multiplier"])
def test_changing_an_input_or_a_constant_fails(name):
    model = SingleOpModel("FULLY_CONNECTED", i8.range(-1, 1)[1, 3], i8.symmetric(np.ones((2, 3)), 0))
    case = Case.record(model)

    def scribble(p, *operands):
        getattr(p, name).flat[1] ^= 1
        return case.runs[0].outputs[0]

    with pytest.raises(Exception, match=rf"changed 1 of the \d values of (p\.)?{name}"):
        case.replay(scribble)


def test_state_may_change():
    def step(p, x, weights, recurrent, bias, state):
        state[...] = np.tanh(x @ weights.T + state @ recurrent.T + bias)
        return state

    assert check("RNN", f32, step, cases=5, pin={"activation": "TANH", "dynamic_range": False})


def test_a_kernel_runs_in_place_on_each_operand_that_fits():
    shared = set()

    def add(p, a, b):
        shared.update(k for k, x in enumerate((a, b)) if np.shares_memory(x, p.output))
        return np.add(a, b, out=p.output)

    assert check("ADD", f32, add, cases=15, pin=PLAIN)
    assert not shared
    assert check("ADD", f32, add, cases=15, pin=PLAIN, contract={"in_place": True})
    assert shared == {0, 1}


def test_a_fault_in_place_names_the_operand():
    def add(p, a, b):
        p.output[...] = a
        return np.add(p.output, b, out=p.output)

    (failure,) = check("ADD", f32, add, pin=PLAIN, contract={"in_place": True}, shrink_calls=20).failures
    assert failure.kind == "in_place"
    assert "the buffer of input1" in str(failure)


def test_in_place_never_passes_untried():
    with pytest.raises(UsageError, match=r"must write to p\.output"):
        check("NEG", f32, lambda p, x: -x, contract={"in_place": True})
    with pytest.raises(UsageError, match="plans its own memory"):
        check("NEG", f32, Runtime(-1), contract={"in_place": True})
    assert check("NEG", f32, "reference", cases=5, contract={"in_place": True})


def test_a_registered_kernel_runs_in_place_where_it_says_that_it_may():
    with temporary_kernels():

        @kernel("ADD", [f32], in_place=(0, 1), target="hasty")
        def add(plan, a, b, out):
            return [partial(np.copyto, out, a), partial(np.add, out, b, out)]

        assert check("ADD", f32, "hasty", cases=10, pin=PLAIN)
        verdict = check("ADD", f32, "hasty", pin=PLAIN, contract={"in_place": True}, shrink_calls=0)
    assert "the buffer of operand 1" in str(verdict)

from dataclasses import replace

import numpy as np
import pytest

from oneop import f32, i8
from oneop.testing import check
from oneop.testing.backends.choosing import backend_for
from oneop.testing.generate.search import Recipe, cases
from oneop.testing.reducing.faults import Examiner, shrunk
from oneop.testing.reducing.recipes import Recipes


def shrink(recipe, is_faulty):
    def kernel(p, *operands):
        assert not is_faulty(*operands)
        raise NotImplementedError

    examiner = Examiner(backend_for(kernel))
    result = shrunk(examiner.fault_in(Recipes().record(recipe)), Recipes(), examiner)
    return result.smallest.trial.draft, result


def test_a_large_case_shrinks_to_the_size_that_matters_in_few_calls():
    (large,) = cases("FULLY_CONNECTED", i8, count=1, pin={"depth": 4100, "channels": 33, "rows": 5})
    large = replace(large, origin=replace(large.origin, pins={}))  # as if the search had come upon it
    smallest, result = shrink(large, lambda x, weights, bias: weights.shape[1] > 255)
    assert smallest.operands[1].shape == (1, 256)
    assert (result.calls < 80, result.stopped_early) == (True, False)


def test_a_crop_finds_a_limit_above_half_by_bisection():
    rows = Recipe("NEG", (f32[66_003],), {}, (np.ones(66_003, np.float32),))
    smallest, result = shrink(rows, lambda x: x.size > 65_536)
    assert (smallest.inputs[0].size, result.calls < 100) == (65_537, True)


@pytest.mark.parametrize(
    ("pin", "is_faulty", "shape"),
    [
        (["broadcast"], lambda a, b: a.size > 6, (7,)),
        ([], lambda a, b: a.ndim > 2, (1, 1, 1)),
        (["rank"], lambda a, b: True, (1, 1, 1, 1)),
        (["broadcast", "height"], lambda a, b: True, (4, 1, 1)),
    ],
)
def test_the_rank_falls_as_far_as_the_fault_and_the_pins_allow(pin, is_faulty, shape):
    (first,) = cases("ADD", i8, count=1, pin={"rank": 4, "broadcast": "none", "height": 4, "width": 4})
    first = replace(first, origin=replace(first.origin, pins={k: first.origin.pins[k] for k in pin}))
    smallest, _ = shrink(first, is_faulty)
    assert [x.shape for x in smallest.operands] == [shape, shape]


def test_no_output_becomes_empty():
    x, weights = np.ones((1, 1, 27, 1), np.float32), np.ones((1, 1, 4, 1), np.float32)
    operands = f32[x.shape], f32[weights.shape].constant(weights), f32[1].constant([0])
    first = Recipe("CONV_2D", operands, {"padding": "VALID"}, (x,))

    def kernel(p, x, weights, bias):
        assert (p.padding, weights.shape[2]) != ("VALID", 4)
        raise NotImplementedError

    examiner = Examiner(backend_for(kernel))
    result = shrunk(examiner.fault_in(Recipes().record(first)), Recipes(), examiner)
    assert result.smallest.trial.draft.inputs[0].shape == (1, 1, 4, 1)


def test_pinned_sizes_and_options_stay():
    pin = {"filter": 3, "channels": range(20, 41), "stride": 2, "activation": "RELU6"}
    (first,) = cases("DEPTHWISE_CONV_2D", i8, count=1, pin=pin)
    smallest, _ = shrink(first, lambda *operands: True)
    assert smallest.operands[1].shape == (1, 3, 3, 20)
    assert (smallest.options["stride"], smallest.options["activation"]) == ((2, 2), "RELU6")


def test_the_profile_stays():
    def zeros(p, sizes, weights, x, bias):
        if p.output_shape[1] < 4:
            raise NotImplementedError
        return np.zeros(p.output_shape, np.int8)

    case = check("TRANSPOSE_CONV", i8, zeros, rounding="tflm", cases=5).case
    assert (case.rounding, case.replay()) == ("tflm", [])


@pytest.mark.parametrize(("budget", "stopped_early"), [(0, True), (1, True), (100, False)])
def test_a_verdict_says_when_shrinking_ran_out_of_calls(budget, stopped_early):
    calls = []
    verdict = check(
        "NEG", f32, lambda p, x: calls.append(x) or x + 9, pin={"channels": 50}, shrink_calls=budget
    )
    assert len(calls) <= 1 + budget
    assert verdict.failures[0].stopped_early == ("stopped early" in str(verdict)) == stopped_early

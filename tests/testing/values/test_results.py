# ruff: noqa: PT009
import copy
import math
import operator
import pickle
import unittest
from unittest.mock import ANY

import numpy as np
import pytest

from oneop import Result, UsageError, i8, i16, i32, near
from oneop.schema.quantization import Quantization
from oneop.testing.values.results import Results

VALUES = np.float32([[0, 0.5], [-1, 2]])
TENTHS = i8.quantized(0.1, 3).quantization


def plain(values):
    return Result(np.float32(values))


def tenths(values):
    return Result(np.int8(np.rint(np.multiply(values, 10)) + 3), TENTHS)


@pytest.fixture(params=["float", "quantized"])
def y(request):
    return plain(VALUES) if request.param == "float" else Result(np.int8(VALUES * 2), Quantization.of(0.5))


# fmt: off
HABITS = [
    "y + 1", "1 - y", "a * y", "y / 2", "y ** 2", "y @ a", "a @ y", "y - y", "-y", "abs(y)",
    "y < 0", "0 >= y", "a > y", "y <= a", "y == 0", "y != 0", "0 == y", "np.float32(2) == y", "~(y == 0)",
    "(y == 0) | (y > 1)", "(y == 0).sum()", "np.all(y != 0)", "np.any(y == 0)", "y[y != 0]", "a[y == 0]",
    "np.exp(y)", "np.equal(a, y)", "np.not_equal(y, a)", "np.maximum(y, 0)", "np.add.reduce(y)",
    "np.sum(y)", "np.mean(y, axis=0)", "np.argmax(y)", "np.sort(y)", "np.round(y)", "np.clip(y, 0, 1)",
    "np.allclose(y, a)", "np.allclose(a + 1, y)", "np.isclose(y, 2)", "np.array_equal(y, a)",
    "np.array_equal(a.T, y)", "np.concatenate([y, y])", "np.array([y, y])", "np.array([y[0, 1], y[1, 0]])",
    "np.where(y > 0, y, 7)", "np.zeros_like(y)", "np.count_nonzero(y)", "np.reshape(y, -1)", "np.squeeze(y)",
    "y.max()", "y.sum(1)", "y.any()", "y.all()", "y.astype(int)", "y.tolist()", "y.item(1)", "list(y.flat)",
    "y.size", "y.ndim", "y.shape", "len(y)", "y.T", "y.reshape(4, 1)", "y.ravel()", "y.flatten()", "y.copy()",
    "y[1]", "y[:, ::-1]", "y[..., None]", "y[1, 1]", "y[[1, 0]]", "[*y]", "[*reversed(y)]", "sum(y[1])",
    "max(y[1])", "sorted(y[1])", "2 in y", "3 in y", "y[1, 1] in {2}", "float(y[0, 1])", "int(y[1, 1])",
    "round(y[1, 1])", "bool(y[0, 0])", "not y[0, :1]", "math.isclose(y[0, 1], 0.5)", "len(f'{y[0, 1]:.3f}')",
    "len(f'{y[0, 1]}')", "(y[1, 1] == 2).all()", "np.float32(2) * y", "np.isnan(y)",
]
# fmt: on


@pytest.mark.parametrize("habit", HABITS)
def test_a_result_does_what_its_array_does(y, habit):
    got, expected = (eval(habit, {"np": np, "math": math, "a": VALUES, "y": each}) for each in (y, VALUES))
    np.testing.assert_array_equal(np.asarray(got), np.asarray(expected), strict=True)


@pytest.mark.parametrize(
    ("habit", "advice"),
    [
        (bool, r"\.all\(\)"),
        (lambda y: bool(y == 0), r"near\(0\)"),
        (lambda y: bool(y != 7), r"near\(0\)"),
        (lambda y: bool(y[:0] == 0), r"\.size"),
        (lambda y: [y] == [0], r"near\(0\)"),
        (float, r"tolist\(\)"),
        (lambda y: f"{y:.2f}", r"tolist\(\)"),
        (hash, "tuple"),
        (lambda y: iter(y.ravel()[:1].reshape(())), r"item\(\)"),
        (lambda y: operator.setitem(y, 0, 1), "read-only"),
        (lambda y: y.fill(1), "read-only"),
    ],
)
def test_other_habits_say_what_to_write(y, habit, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        habit(y)


def test_nothing_changes_a_result(y):
    total = y
    total += 1
    np.asarray(y)[...] = 9
    assert y == VALUES
    assert (total == VALUES + 1).all()


def test_it_is_pickled_and_copied_with_its_codes(y):
    for other in (pickle.loads(pickle.dumps(y)), copy.deepcopy(y)):
        assert other == y
        assert other.raw == y.raw
        assert other.quantization == y.quantization


def test_the_helpers_of_pytest_numpy_and_unittest_tell_right_from_wrong(y):
    case = unittest.TestCase()
    for check in (
        np.testing.assert_allclose,
        np.testing.assert_array_equal,
        np.testing.assert_equal,
        np.testing.assert_almost_equal,
        np.testing.assert_array_almost_equal,
        case.assertEqual,
        lambda a, b: case.assertEqual(b.tolist(), a),
        lambda a, b: case.assertAlmostEqual(a[1, 1], float(b[1, 1]) + 1e-5, places=3),
        lambda a, b: case.assertSequenceEqual(a[1], b[1].tolist()),
        lambda a, b: case.assertTrue(a == pytest.approx(b)),
        lambda a, b: case.assertTrue(b == pytest.approx(a)),
        lambda a, b: case.assertTrue(a == pytest.approx(b.ravel().tolist())),
        lambda a, b: case.assertTrue(pytest.approx(b[1].tolist()) == a[1]),
        lambda a, b: case.assertFalse(a[1, 1] != pytest.approx(b[1, 1])),
    ):
        check(y, VALUES)
        with pytest.raises(AssertionError):
            check(y, VALUES + 1)
    assert y == ANY


def test_approx_does_not_hold_a_whole_row_to_one_number():
    assert plain([[1, 1], [2, 2]]) != pytest.approx([1, 2])


def test_a_row_is_in_a_result_only_as_a_whole(y):
    assert [-1, 2] in y
    assert [0, 2] not in y


def test_a_real_value_equals_the_code_that_it_names():
    values = [k / 10 for k in range(-120, 121)]
    y = tenths(values)
    assert y == values
    assert y == np.array(values)
    assert y == y.tolist()
    assert list(y) == values
    assert 0.9 in y
    assert y[129] == 0.9
    assert y[129] != 0.91
    codes = np.arange(-32768, 32768, dtype=np.int16)
    assert Result(codes, i16.quantized(0.0123).quantization) == codes * 0.0123
    assert Result(np.int32([5_000_000]), i32.quantized(1).quantization) != [5_000_001]


def test_an_extreme_keeps_its_quantization():
    y = tenths([-0.9, 0.9])
    assert (y.max(), np.min(y), y.max(initial=5)) == (0.9, near(-0.85), 5)


def test_a_list_may_hold_matchers_for_values_or_rows(y):
    assert y == [0, pytest.approx(0.5), ANY, near(2)]
    assert y == [near([0, 0.5]), [-1, 2]]
    assert y != [0, pytest.approx(0.5), ANY, near(3)]
    assert y != [ANY, ANY, ANY]


def test_any_part_keeps_its_scales():
    scales = np.array([0.5, 2, 8])
    y = Result(np.ones((2, 3), np.int8), Quantization.of(scales, [0, 1, -1], axis=1))
    for move in (
        lambda x: x[0],
        lambda x: x[:, 1:],
        lambda x: x[1, 2],
        np.transpose,
        lambda x: x.reshape(3, 2),
    ):
        part, steps = move(y), move(np.broadcast_to(scales, (2, 3)))
        assert part == move(np.asarray(y))
        assert part.raw == near(1, 0)
        assert part == near(part + steps)
        assert part != near(part + 1.1 * steps.min())
    assert y[:, 1].quantization == Quantization.of(2, 1)
    assert y[:, :0] == []


def test_strings_compare_with_text_or_bytes():
    y = Result(np.array([b"a", "é".encode()], object))
    assert y == ["a", "é"]
    assert y != ["a", "e"]
    assert y[:1] == "a"
    assert "é" in y
    assert "b" not in y
    assert (y == b"a") == [True, False]
    assert y[0] == b"a"


def test_the_repr_shows_the_type_and_the_codes():
    assert repr(plain([[1, 2]])) == "float32[1, 2] [1., 2.]"
    assert repr(tenths([0.5, 1])) == "int8[2] [0.5, 1. ] codes [ 8, 13] (scale 0.1, zero point 3)"
    assert repr(tenths([0.5]).raw) == "int8[1] codes [8] (scale 0.1, zero point 3)"
    assert len(repr(tenths(np.zeros(10_000)))) < 200


def test_several_outputs_are_compared_one_by_one():
    both = Results([plain([1, 2]), plain([3, 4])])
    assert both == ([1, 2], near([3, 4]))
    assert both == [[1, 2], [3, 4]]
    assert both != ([1, 2], [3, 5])
    assert pickle.loads(pickle.dumps(both)) == both
    for habit in (bool, lambda y: y.raw, lambda y: y != near([1, 2]), lambda y: near([1, 2]) != y):
        with pytest.raises((UsageError, AttributeError), match="2 outputs; unpack them"):
            habit(both)


@pytest.mark.parametrize("make", [plain, tenths])
@pytest.mark.parametrize("other", [np.float32, plain, tenths])
def test_unequal_to_an_array_tells_which_values_are(make, other):
    y, x = make([0, 0.9, 2]), other([0, 0.9, 3])
    for mask in (y != x, x != y):
        assert mask
        assert (np.all(mask), mask.any(), np.sum(mask), np.count_nonzero(mask)) == (False, True, 1, 1)
        assert np.arange(3)[mask].tolist() == [2]
    assert not bool(y != other([0, 0.9, 2]))
    assert y != other([0, 0.9])


def test_a_number_too_large_for_the_type_is_not_infinity():
    y = Result(np.float16([0.1, np.inf]))
    assert y == [0.1, math.inf]
    assert y.differences([0.1, 100_000])[0].startswith("1 of 2 values differ")
    assert not (y == 100_000).any()


def test_values_that_print_alike_show_their_types():
    assert plain([0.1]).differences(np.array([0.1]))[1] == "at [0]: 0.1 in float32, expected 0.1 in float64"

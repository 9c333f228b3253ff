import ml_dtypes
import numpy as np
import pytest

from oneop.testing.values.comparing import Comparison, ErrorBounds


def wrong(got, expected, dtype=np.float32, **bounds):
    return Comparison(np.array(got, dtype), np.array(expected, dtype), ErrorBounds(**bounds)).wrong.tolist()


def test_each_value_has_its_own_bounds():
    assert wrong([1e6 + 1, -5], [1e6, 1], rtol=1e-5) == [False, True]
    assert wrong([1, 1], [0, 0], atol=np.array([2, 0.5])) == [False, True]


def test_wide_integers_are_compared_exactly():
    assert wrong([2**62 + 1, 2**62 + 2, -(2**63)], [2**62, 2**62, 2**63 - 1], np.int64, atol=1) == [0, 1, 1]
    assert wrong(-1, 1, np.int8, ulps=2) is False


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, ml_dtypes.bfloat16])
def test_infinity_is_one_step_past_the_largest_float(dtype):
    top = ml_dtypes.finfo(dtype).max
    got, expected = [-np.inf, top, np.inf, np.inf, 0], [-top, np.inf, -np.inf, 1, np.inf]
    assert wrong(got, expected, dtype, ulps=1, saturates=True) == [False, False, True, True, True]
    assert all(wrong(got, expected, dtype, ulps=1))
    assert all(wrong(got, expected, dtype, saturates=True))


def test_nan_matches_only_nan():
    assert wrong([np.nan, np.nan, 1], [np.nan, 1, np.nan], atol=np.inf) == [False, True, True]
    assert wrong([np.nan], [np.nan], nan_ok=False) == [True]


def test_the_sign_of_zero_counts_on_request():
    assert wrong([-0.0], [0.0]) == [False]
    assert wrong([-0.0, 0.0], [0.0, 0.0], signed_zeros=True) == [True, False]


def test_it_says_how_values_differ():
    comparison = Comparison(np.int8([1, 5, 3]), np.int8([1, 2, 2]), ErrorBounds(atol=2))
    assert comparison.lines() == ["1 of 3 values differ, by up to 3", "at [1]: 5, expected 2"]
    assert (comparison.largest, comparison.share_used) == (3, 1.5)
    assert wrong([b"a", b"b"], [b"a", b"c"], object) == [False, True]

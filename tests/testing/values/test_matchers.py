import ml_dtypes
import numpy as np
import pytest

from oneop import Result, UsageError, i8, i16, near
from oneop.testing.values.matchers import explain

NAN, INF = float("nan"), float("inf")


def floats(*values, dtype=np.float32):
    return Result(np.array(values, dtype))


def halves(*codes):
    return Result(np.array([codes], np.int8), i8.quantized(0.5, 1).quantization)


def test_equality_is_one_bool_from_either_side():
    y = Result(np.array([[1, 2], [3, 4]], np.int32))
    for same in ([1, 2, 3, 4], [[1, 2], [3, 4]], np.array([[1, 2], [3, 4]]), near([1, 2, 3, 4]), y):
        assert (y == same, same == y, y != same) == (True, True, False)
    for other in ([1, 2, 3, 5], [1, 2, 3], [[1, 2, 3, 4]], np.arange(1, 5), None, [[1], [2, 3]]):
        assert (y == other, other == y, y != other) == (False, False, True)


def test_a_result_holds_real_values_and_codes():
    y = halves(1, 4)
    assert y == [0, 1.5]
    assert y.raw == [1, 4]
    assert y == np.array([[1, 4]], np.int8)
    assert (y.shape, y.dtype, y.raw.dtype, y.tolist()) == ((1, 2), np.float32, np.int8, [[0, 1.5]])
    assert np.asarray(y.raw).tolist() == [[1, 4]]


def test_a_literal_means_the_nearest_value_of_the_type():
    assert floats(0.1, dtype=np.float16) == [0.1]
    assert floats(0.1) != [0.1001]
    assert floats(1, dtype=np.float16) != [1e30]


@pytest.mark.parametrize(
    ("dtype", "inside", "outside"),
    [
        (np.float64, 1e-12, 1e-10),
        (np.float32, 1e-5, 1e-4),
        (np.float16, 2e-3, 1e-2),
        (ml_dtypes.bfloat16, 0.02, 0.1),
    ],
)
def test_the_tolerance_follows_the_type(dtype, inside, outside):
    assert floats(1, dtype=dtype) == near([1 + inside])
    assert floats(1, dtype=dtype) != near([1 + outside])


def test_the_tolerance_of_a_quantized_result_is_one_step_and_of_integers_none():
    assert halves(4) == near([2.0])
    assert halves(4) != near([2.01])
    assert halves(4).raw == near([5])
    assert halves(4) == near(np.int8([[5]]))
    assert halves(4).raw != near([6])
    assert halves(4).raw != near([5], steps=0)
    assert Result(np.array([2**62])) != near([2**62 + 1])


def test_one_step_is_allowed_at_the_far_end_of_int16():
    quantization, codes = i16.quantized(0.0123).quantization, np.arange(30000, 32767, dtype=np.int16)
    assert Result(codes, quantization) == near(quantization.dequantize(codes + 1))
    assert Result(codes, quantization) != near(quantization.dequantize(codes - 2))


def test_overrides_replace_the_tolerance():
    assert floats(100) == near([101], 1)
    assert floats(100) == near([101], rtol=0.01)
    assert floats(100) != near([100.0001], 0)
    assert floats(1) == near([1 + 2**-22], steps=2)
    assert floats(1) != near([1 + 2**-22], steps=1)
    assert halves(4) != near([1.9], 0.1)
    with pytest.raises(UsageError, match="atol"):
        near([1], -1)


def test_nan_matches_only_when_asked_and_infinity_only_itself():
    assert floats(NAN) != near([NAN])
    assert floats(NAN, 1) == near([NAN, 1], nan_ok=True)
    assert floats(1) != near([NAN], nan_ok=True)
    assert floats(NAN) != near([1], nan_ok=True)
    assert floats(INF) == near([INF])
    assert floats(3e38) != near([INF], rtol=1)


def test_plain_arrays_scalars_strings_and_complex_numbers():
    assert (np.array([1.0, 2.0]) == near([1, 2])) is True
    assert Result(np.array(3, np.int32)) == 3
    assert Result(np.array([b"a", b"b"], object)) == ["a", b"b"]
    assert Result(np.array([b"a"], object)) != [1]
    assert floats(0.1 + 2j, dtype=np.complex64) == [0.1 + 2j]
    assert floats(1) != [1 + 2j]
    assert floats() == []


def test_a_failure_shows_indices_real_values_codes_and_steps():
    line = "at [0, 1]: 1.5 (code 4), expected 2.5 (code 6), steps -2"
    assert explain(halves(1, 4), near([0, 2.5])) == ["1 of 2 values differ, by up to 1", line]
    assert explain(halves(1, 4).raw, [1, 6]) == ["1 of 2 values differ, by up to 2", line]
    assert explain(Result(np.array(1, np.int8), halves().quantization), 9)[1].startswith(
        "at []: 0.0 (code 1)"
    )
    assert explain(floats(1, 2), [1]) == ["shape [2] (2 values), expected [1] (1)"]
    assert explain(floats(*range(20)), [-1] * 20)[-2:] == ["at [7]: 7.0, expected -1.0", "..."]


def test_one_number_stands_for_every_value_but_not_for_none():
    assert floats(0, 1e-7) == near(0)
    assert floats(0, 1) != near(0)
    assert floats(0, 0) != near([0])
    assert floats() != near(0)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_large_integers_are_compared_as_integers(dtype):
    y = Result(np.array([2**62 + 1, 1], dtype))
    assert y == [2**62 + 1, 1.0]
    assert y != [2**62, 1.0]
    assert y != [2**62 + 1, 1.5]
    assert y == near([2**62 + 3, 1], steps=2)
    assert y != near([2**62 + 3, 1], 1)
    assert y != np.array([2.0**62, 1])


def test_a_small_value_gets_no_tolerance_from_a_large_one():
    assert floats(1e9, 1) != near([1e9, 2])


def test_pythons_floats_get_the_tolerance_of_float32():
    assert floats(0.1).tolist() == near([0.1])
    assert float(floats(0.1)) == near(0.1)
    assert near(0.1) != 0.1001
    assert near(0.1, 0) != float(floats(0.1))


def test_a_list_of_results_keeps_their_step():
    assert list(halves(1, 4)[0]) == near([0.4, 1.9])
    assert list(halves(1, 4)[0]) != near([0.6, 1.5])


def test_a_matcher_called_like_a_function_never_passes():
    with pytest.raises(UsageError, match=r"y == near\(expected"):
        near(floats(1, 2), [3, 4])
    with pytest.raises(UsageError, match=r"y == near\(expected"):
        assert near(floats(1), 3)


def test_a_failure_says_how_to_match_nan():
    assert "nan_ok=True" in explain(floats(NAN), [NAN])[-1]

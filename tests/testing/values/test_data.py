import numpy as np
import pytest

from oneop import UsageError, boolean, f16, f32, i8, i32
from oneop.testing import cast, iota


def test_iota_counts_in_the_type():
    np.testing.assert_array_equal(iota(3), np.array([0, 1, 2], np.float32), strict=True)
    np.testing.assert_array_equal(iota((2, 2), i8, -2), np.array([[-2, -1], [0, 1]], np.int8), strict=True)
    assert iota(2, f16, 0.5).tolist() == [0.5, 1.5]
    assert iota(0).shape == (0,)


def test_cast_cuts_towards_zero():
    np.testing.assert_array_equal(cast([1.9, -1.9], i32), np.array([1, -1], np.int32), strict=True)
    np.testing.assert_array_equal(cast([[1], [2]], f32), np.array([[1], [2]], np.float32), strict=True)
    assert cast([0, 0.5], boolean).tolist() == [False, True]


def test_nothing_wraps():
    with pytest.raises(UsageError, match="128"):
        iota(200, i8)
    with pytest.raises(UsageError, match="300"):
        cast([300], i8)
    with pytest.raises(UsageError, match="nan"):
        cast([float("nan")], i32)

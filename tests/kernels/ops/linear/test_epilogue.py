import numpy as np
import pytest

from oneop.kernels.machine.limits import Budget, Limits
from oneop.kernels.machine.scratch import Workspace
from oneop.kernels.numerics.activation import Bounds
from oneop.kernels.numerics.fixed_point import Rescale, Rule, wrap32
from oneop.kernels.ops.linear.epilogue import requantize
from oneop.kernels.ops.linear.plans import IntegerSum
from oneop.schema.values import frozen


def assert_exact(rescale, totals, bias, zero_point):
    plan, sums = (
        IntegerSum(0, 0, rescale, zero_point, np.dtype(np.int8), Bounds(-128, 127)),
        (totals - bias).astype(np.float64),
    )
    out = np.empty(sums.shape, np.int8)
    with Workspace(Budget(Limits())):
        for step in requantize(sums, int(np.abs(sums).max()), frozen(np.int32(bias)), plan, out):
            step()
    np.testing.assert_array_equal(out, (rescale(wrap32(totals)) + zero_point).clip(-128, 127))


@pytest.mark.parametrize("zero_point", [-128, 3])
@pytest.mark.parametrize("exponent", [2, 0, -1, -8, -13, -21])
def test_every_change_of_code_is_where_integers_put_it(exponent, zero_point):
    rng = np.random.default_rng(0)
    real = 2.0**exponent * np.append(rng.uniform(0.5, 1, 30), [0.5, 0.75])
    changes = np.arange(-260, 260)[:, None, None] + 0.5
    totals = np.rint(changes / real).astype(np.int64) + np.arange(-2, 3)[:, None]
    assert_exact(Rescale.of(Rule.DOUBLE, real), totals, rng.integers(-(2**20), 2**20, 32), zero_point)


def test_a_product_that_float64_would_round_across_a_change():
    # total * fraction is 2 short of the change to 101, and needs 58 bits.
    total, rescale = 129_993_039, Rescale.of(Rule.DOUBLE, [1_740_907_682 * 2.0**-51])
    assert_exact(rescale, np.array([[total - 1], [total], [total + 1]]), np.zeros(1, int), -128)


def test_a_sum_past_32_bits_wraps():
    assert_exact(Rescale.of(Rule.DOUBLE, [2**-25]), np.array([[2**31 + 5]]), np.array([2**31 - 1]), 0)

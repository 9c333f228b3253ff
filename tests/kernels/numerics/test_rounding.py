"""Each rule against the runtime that uses it, on accumulators that tell it from every other rule."""

import math
import platform
from fractions import Fraction

import numpy as np
import pytest
from bench import needs

from oneop import SingleOpModel, i8, i16, i32, i64
from oneop.kernels.numerics.fixed_point import Rescale, Rule

X86 = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="tuned kernels round differently on other CPUs"
)


def telling(rule):
    """Multipliers and accumulators: for each other rule, a few on which it differs from this one."""
    rng = np.random.default_rng(0)
    exact = 2.0 ** -np.arange(1, 9)
    scales = np.concatenate([exact, rng.uniform(1e-7, 1e-6, 60), rng.uniform(0.01, 0.3, 20)]).astype(
        np.float32
    )
    ties = np.arange(-100, 100)[:, None] + 0.5
    sums = (
        (np.rint(ties / scales) + np.arange(-1, 2)[:, None, None]).astype(np.int64).reshape(-1, len(scales))
    )
    results = {each: Rescale.of(each, scales)(sums) for each in Rule}
    picks = [rng.permutation(np.argwhere(results[other] != results[rule]))[:8] for other in Rule]
    rows, columns = np.concatenate(picks).T
    return scales[columns], sums[rows, columns]


def outputs(op, t, scales, sums, **how):
    """The input is 0, so each channel's accumulator is its bias."""
    is_conv, q = op == "CONV_2D", t.quantized(1.0)
    weights = i8.quantized(scales).constant(np.ones((len(scales), *[1] * (3 if is_conv else 1)), np.int8))
    bias = i64.constant(sums) if t is i16 else i32.constant(sums.astype(np.int32))
    model = SingleOpModel(op, q[1, 1, 1, 1] if is_conv else q[1, 1], weights, bias, output=q, **how)
    return np.asarray(model([0]).raw).ravel().tolist()


def uses(runtime, op, t, rule, *marks):
    return pytest.param(runtime, op, t, rule, marks=[needs(runtime), *marks], id=f"{runtime}-{op}-{t.type}")


@pytest.mark.parametrize(
    ("runtime", "op", "t", "rule"),
    [
        uses("litert", "CONV_2D", i8, Rule.DOUBLE),
        uses("litert", "CONV_2D", i16, Rule.SHORT),
        uses("litert", "FULLY_CONNECTED", i8, Rule.FLOAT64),
        uses("tflm", "CONV_2D", i8, Rule.DOUBLE),
        uses("tflm", "CONV_2D", i16, Rule.SHORT),
        uses("tflm", "FULLY_CONNECTED", i8, Rule.DOUBLE),
        uses("litert-optimized", "CONV_2D", i8, Rule.UPWARD, X86),
        uses("litert-optimized", "FULLY_CONNECTED", i8, Rule.UPWARD, X86),
        uses("xnnpack", "CONV_2D", i8, Rule.FLOAT32, X86),
        uses("xnnpack", "FULLY_CONNECTED", i8, Rule.FLOAT32, X86),
    ],
)
def test_a_runtime_follows_its_rule_and_no_other(runtime, op, t, rule, target):
    data = op, t, *telling(rule)
    theirs = outputs(*data, target=runtime)
    assert outputs(*data, target=target, rounding=rule) == theirs
    assert outputs(*data, target=target, rounding={op: rule}) == theirs
    assert [each for each in Rule if outputs(*data, rounding=each) == theirs] == [rule]
    if runtime in ("litert", "tflm"):
        assert outputs(*data, target=target, rounding=runtime) == theirs


def test_single_rounding_is_the_exact_product_with_ties_upward(target):
    """No wheel is built with single rounding, so exact fractions are the judge."""
    scales, sums = telling(Rule.SINGLE)
    exact = [
        math.floor(Fraction(float(s)) * int(n) + Fraction(1, 2)) for s, n in zip(scales, sums, strict=True)
    ]
    data = "CONV_2D", i8, scales, sums
    assert [each for each in Rule if outputs(*data, target=target, rounding=each) == exact] == [Rule.SINGLE]

"""Generators for SOFTMAX and LOG_SOFTMAX."""

from typing import Any

import numpy as np

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, f16, f32, i8, i16, u8
from oneop.schema.values import integer_range
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import domain, generator
from oneop.testing.generate.search.values import scale_of, sum_tolerance

_MOST_NEAR_THE_TOP = 490  # LiteRT aborts once the exponentials of an 8-bit row add up to 512
# A row of nearly equal values has the largest sum of exponentials.
_PATTERNS = ("random", "random", "random", "ties", "narrow", "narrow", "high", "low", "sparse")


def _recipe(d: Draw, op: Op, t: Spec, **options: Any) -> Recipe:
    shape = d.shape(most=33_000 if t.type == i16.type else 66_003)
    d.pattern(*_PATTERNS)
    x, length = d.quantized(t, name="input")[shape], shape[-1]
    if not x.quantization:
        reach = d.number(
            "magnitude", 4.0, 4.0, 20.0, 200.0
        )  # the last overflows unless the largest is taken off
        return d.recipe(
            op, x, inputs=[d.values(x, -reach, reach)], tolerance=sum_tolerance(length), **options
        )
    values = d.values(x)
    if t.dtype.itemsize == 1 and length > _MOST_NEAR_THE_TOP:
        # The others lie 150 codes below the largest, where all of them together count for little.
        low, high = integer_range(t.type)
        least_scale = np.log(length / 16) / 150 / options.get("beta", 1)
        x = x.quantized(max(scale_of(x), least_scale), x.quantization.zero_points)
        is_near = d.rng.permutation(length) < d.choice(3, 100, _MOST_NEAR_THE_TOP)
        steps = values.astype(int) - low
        values = np.where(is_near, high - steps // d.choice(8, 64, 256), low + steps // 4).astype(t.dtype)
    return d.recipe(op, x, inputs=[values], **options)


@domain(Op.SOFTMAX, Op.LOG_SOFTMAX)
def _has_short_rows(output: Spec, x: Spec) -> bool:
    return x.dtype.itemsize > 1 or x.shape[-1] <= _MOST_NEAR_THE_TOP


@generator(Op.SOFTMAX, f32, f16, i8, u8, i16)
def softmax(d: Draw, op: Op, t: Spec) -> Recipe:
    widens = t.dtype.itemsize == 1 and d.pick("output", t, t, t, t, i16) is i16
    return _recipe(
        d, op, t, beta=d.number("beta", 1.0, 1.0, 1.0, 0.1, 0.7, 2.0, 7.3), output=i16 if widens else None
    )


@generator(Op.LOG_SOFTMAX, f32, i8, u8)
def log_softmax(d: Draw, op: Op, t: Spec) -> Recipe:
    return _recipe(d, op, t)

"""Dynamic-range quantization: floats become int8 codes at every run, to be multiplied by int8 weights."""

from typing import Any, NamedTuple

import numpy as np

from oneop.schema.quantization import below_half
from oneop.schema.values import Array

# The least whose gains, 127 / reach and 1 / scale, are finite. A row of smaller values uses fewer codes.
LEAST_REACH = float(np.nextafter(np.float32(127 * 2.0**-128), np.float32(1)))
LEAST_SCALE = 2.0**-128 + 2.0**-149  # the next float32, found without NumPy, which may be flushing to zero


class QuantizedRows(NamedTuple):
    """Each row is close to `codes * scales`."""

    codes: Array  # whole float32 numbers, less the row's zero point
    scales: Array  # float32, of shape [..., 1]


def quantize_rows(x: Array, symmetric: bool) -> QuantizedRows:
    """Quantizes float32 values along the last axis, so that each row's range fills the int8 codes."""
    codes, scales, _ = quantize_with_zero_points(x, symmetric)
    return QuantizedRows(codes, scales)


def quantize_with_zero_points(x: Array, symmetric: bool) -> tuple[Array, Array, Array]:
    """The fields of `quantize_rows`, and the zero points, which are shaped and typed like the scales."""
    low, high = x.min(-1, keepdims=True, initial=0), x.max(-1, keepdims=True, initial=0)
    if symmetric:
        reach = np.maximum(-low, high)
        reach = np.where(reach == 0, 127, np.maximum(reach, LEAST_REACH))
        return _rounded(x * (127 / reach)).clip(-127, 127), reach / 127, np.zeros_like(reach)
    scales = np.where(low == high, 1, np.maximum((high - low).astype(np.float64) / 255, LEAST_SCALE))
    low, high = low / scales, high / scales
    # The zero point is measured from the end of the range that gives the smaller error.
    points = np.where(128 - low < 127 + high, -128 - low, 127 - high)
    points = np.trunc(points + np.copysign(below_half(np.float64), points)).clip(-128, 127).astype(np.float32)
    scales = scales.astype(np.float32)
    return _rounded(x * (1 / scales)).clip(-128 - points, 127 - points), scales, points


def signed(weights: Array) -> Array:
    """Old converters stored int8 codes in UINT8 tensors."""
    return weights.view(np.int8) if weights.dtype == np.uint8 else weights


def exact_type(largest_sum: float) -> type[np.number[Any]]:
    """The fastest type that multiplies and adds whole numbers exactly, in any order, up to this magnitude."""
    return np.float32 if largest_sum <= 2**24 else np.float64 if largest_sum <= 2**53 else np.int64


def as_floats(weights: Array) -> Array:
    """`[channels, depth]` codes as floats in which `hybrid_product` is exact. Keep the result."""
    return signed(weights).astype(exact_type(255 * 128 * weights.shape[-1]))


def hybrid_product(rows: QuantizedRows, weights: Array, weight_scales: Any) -> Array:
    """`rows @ weights.T` in float32. The weights are codes or `as_floats`, with one scale or one a row."""
    weights = weights if weights.dtype.kind == "f" else as_floats(weights)
    sums = (rows.codes @ weights.T).astype(np.float32, copy=False)
    return np.asarray(sums * (rows.scales * np.asarray(weight_scales, np.float32)))


def _rounded(steps: Array) -> Array:
    """Ties go away from zero. So does 0.49999997 within whole runs of eight, which LiteRT vectorizes."""
    halves = np.full(steps.shape[-1], below_half(np.float32))
    halves[: len(halves) // 8 * 8] = 0.5
    steps += np.copysign(halves, steps)
    return np.asarray(np.trunc(steps, steps))

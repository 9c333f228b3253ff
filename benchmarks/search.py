"""A whole `check` of a right int8 CONV_2D written in NumPy, and the share of it that the kernel gets.

python benchmarks/search.py [CASES]
"""

import sys
import time

import numpy as np

from oneop import i8
from oneop.testing import check


def convolve(p, x, weights, bias=None):
    """One product for each position of the window. float64 holds the sums exactly."""
    batch, height, width, channels = p.output_shape
    margins = (0, 0), (p.pad_top, p.pad_bottom), (p.pad_left, p.pad_right), (0, 0)
    padded = np.pad(x.astype(np.float64) + p.input_offset, margins)
    grouped = weights.astype(np.float64).reshape(p.groups, -1, *weights.shape[1:])
    sums = np.zeros((p.groups, batch * height * width, channels // p.groups))
    for i, j in np.ndindex(*weights.shape[1:3]):
        seen = padded[:, i * p.dilation_h_factor :: p.stride_h, j * p.dilation_w_factor :: p.stride_w]
        rows = seen[:, :height, :width].reshape(sums.shape[1], p.groups, -1)
        sums += rows.swapaxes(0, 1) @ grouped[:, :, i, j].swapaxes(1, 2)
    totals = sums.swapaxes(0, 1).reshape(p.output_shape).astype(np.int64) + (0 if bias is None else bias)
    left, right = (np.maximum(sign * p.shift.astype(np.int64), 0) for sign in (1, -1))
    high = ((totals << left) * p.multiplier + 2**30) >> 31
    scaled = np.sign(high) * ((np.abs(high) + (1 << right >> 1)) >> right)
    return np.clip(scaled + p.output_offset, p.activation_min, p.activation_max)


def main(cases=1000):
    inside = 0.0

    def timed(p, x, weights, bias=None):
        nonlocal inside
        start = time.perf_counter()
        output = convolve(p, x, weights, bias)
        inside += time.perf_counter() - start
        return output

    start = time.perf_counter()
    verdict = check("CONV_2D", i8, timed, cases=cases, rounding="tflm")
    whole = time.perf_counter() - start
    if not verdict:
        sys.exit(str(verdict))
    print(f"| `check` of CONV_2D, {cases:,} models | {whole:.1f} s | {inside / whole:.0%} in the kernel |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

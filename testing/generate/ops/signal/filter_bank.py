"""Generators for tflite-micro's operators from a spectrum's energies to features."""

import numpy as np

from oneop.kernels.ops.signal.filter_bank import FILTER_BANK, LOG, PCAN, SQUARE_ROOT, SUBTRACTION
from oneop.schema.spec import Spec, i16, i32, u32, u64
from oneop.schema.values import Array
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator


def _magnitudes(d: Draw, x: Spec) -> Array:
    """Values of every bit length, a quarter of them all ones."""
    d.reserve(x.shape[0])
    largest = np.iinfo(x.dtype).max
    values = d.rng.integers(0, largest, x.shape, x.dtype, endpoint=True)
    values[d.rng.random(x.shape) < 0.25] = largest
    return np.asarray(values >> d.rng.integers(0, 8 * x.dtype.itemsize, x.shape, x.dtype))


@generator(FILTER_BANK, u32, runtime="tflm")
def filter_bank(d: Draw, op: str, t: Spec) -> Recipe:
    channels, x = d.size("channels", most=130), t[d.size("bins", most=1100)]
    widths = d.rng.integers(0, min(x.shape[0], 16), channels + 1, endpoint=True)
    starts = d.rng.integers(0, x.shape[0] - widths, endpoint=True)
    least = d.pick("least_weight", 0, 0, -4096)
    weights = [d.constant(i16[int(widths.sum()) + 1], least, 4096) for _ in range(2)]
    bands = [i16.constant(table) for table in (starts, np.cumsum(widths) - widths, widths)]
    return d.recipe(op, x, *weights, *bands, inputs=[_magnitudes(d, x)], num_channels=channels)


@generator(SQUARE_ROOT, u64, runtime="tflm")
def square_root(d: Draw, op: str, t: Spec) -> Recipe:
    x = t[d.size("channels", most=130)]
    values = _magnitudes(d, x)
    if d.aims_at_ties:  # the last number that rounds down to a root, or the first that rounds up
        roots = _magnitudes(d, u32[x.shape]).astype(np.uint64)
        values = roots * (roots + 1) + d.rng.integers(0, 2, x.shape, np.uint64)
    bits = np.array(d.number("shift", 0, 0, range(1, 16)), np.int32)
    return d.recipe(op, x, i32[()], inputs=[values, bits])


@generator(SUBTRACTION, u32, runtime="tflm")
def spectral_subtraction(d: Draw, op: str, t: Spec) -> Recipe:
    x, bits = t[d.size("channels", most=130)], d.number("spectral_subtraction_bits", 14, range(1, 25))
    even, odd, remaining = (d.integer(0, 2**bits) for _ in range(3))
    return d.recipe(
        op,
        x,
        inputs=[_magnitudes(d, x)],
        num_channels=x.shape[0],
        smoothing=even,
        one_minus_smoothing=2**bits - even,
        alternate_smoothing=odd,
        alternate_one_minus_smoothing=2**bits - odd,
        min_signal_remaining=remaining,
        smoothing_bits=d.number("smoothing_bits", 10, 0, range(1, 16)),
        spectral_subtraction_bits=bits,
        clamping=d.flag("clamping"),
    )


@generator(PCAN, u32, runtime="tflm")
def pcan(d: Draw, op: str, t: Spec) -> Recipe:
    x, shift = t[d.size("channels", most=130)], d.number("snr_shift", 6, range(24))
    inputs = [_magnitudes(d, x), _magnitudes(d, x)]
    return d.recipe(op, x, x, d.constant(i16[125]), inputs=inputs, snr_shift=shift)


@generator(LOG, u32, runtime="tflm")
def log(d: Draw, op: str, t: Spec) -> Recipe:
    x = t[d.size("channels", most=130)]
    return d.recipe(
        op,
        x,
        inputs=[_magnitudes(d, x)],
        input_correction_bits=d.number("input_correction_bits", 3, 0, range(1, 9)),
        output_scale=d.number("output_scale", 64, 1600, range(1, 2**16)),
    )

"""Generators for tflite-micro's operators from samples to a spectrum and back."""

import math

from oneop.kernels.ops.signal.transforms import AUTO_SCALE, ENERGY, IRFFT, RFFT, WINDOW
from oneop.schema.spec import Spec, f32, i16, i32
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator


@generator(WINDOW, i16, runtime="tflm")
def window(d: Draw, op: str, t: Spec) -> Recipe:
    size = d.size("frame_size", most=1100)
    x = t[*d.small_shape(0, 2, 3), size]
    return d.recipe(op, x, d.constant(t[size]), shift=d.number("shift", 12, 14, 15, 0, range(1, 32)))


@generator(AUTO_SCALE, i16, runtime="tflm")
def auto_scale(d: Draw, op: str, t: Spec) -> Recipe:
    x = t[d.size("frame_size", most=1100)]
    return d.recipe(op, x, inputs=[d.values(x) >> d.number("headroom", 0, range(1, 8), range(8, 16))])


@generator((RFFT, IRFFT), i16, i32, f32, runtime="tflm")
def fft(d: Draw, op: str, t: Spec) -> Recipe:
    length = d.pick("fft_length", 512, 256, 4, 8, 16, 64, 1024, 6, 10, 18, 50, 60, 400, 480)
    size = length + 2 if op == IRFFT else d.choice(length, d.integer(1, length))
    x = t[*d.small_shape(0, 2, 3), size]
    d.reserve(math.prod(x.shape[:-1]) * length)
    # A sum that overflows an int32 is undefined in C.
    bounds = (-(2**29), 2**29) if t.type == i32.type else ()
    return d.recipe(op, x, inputs=[d.values(x, *bounds)], fft_length=length)


@generator(ENERGY, i16, runtime="tflm")
def energy(d: Draw, op: str, t: Spec) -> Recipe:
    """The band is the whole spectrum, because tflite-micro leaves the other bins unwritten."""
    bins = d.size("bins", most=1100)
    return d.recipe(op, t[2 * bins], start_index=0, end_index=bins)

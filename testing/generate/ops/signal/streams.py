"""Generators for tflite-micro's streaming operators.

Every frame is valid from the first invoke on, because tflite-micro leaves the others unwritten.
"""

import math

from oneop.kernels.ops.signal.streams import CIRCULAR_BUFFER, DELAY, FRAMER, OVERLAP_ADD, STACKER
from oneop.schema.spec import Spec, f32, i8, i16
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator


@generator(DELAY, i16, runtime="tflm")
def delay(d: Draw, op: str, t: Spec) -> Recipe:
    x = t[*d.small_shape(0, 2, 3), d.size("frame_size", most=1100)]
    length = d.size("delay_length", most=1100, least=0)
    d.runs(math.prod(x.shape), length // x.shape[-1])
    return d.recipe(op, x, delay_length=length)


@generator(FRAMER, i16, runtime="tflm")
def framer(d: Draw, op: str, t: Spec) -> Recipe:
    step, overlap = d.size("frame_step", most=600), d.size("overlap", most=600, least=0)
    streams, frames = d.small_shape(0, 2, 3), d.size("frames", 4, 33)
    d.runs(math.prod(streams) * frames * (step + overlap), overlap // (frames * step))
    x = t[*streams, frames * step]
    return d.recipe(op, x, frame_size=step + overlap, frame_step=step, prefill=overlap > 0)


@generator(OVERLAP_ADD, i16, f32, runtime="tflm")
def overlap_add(d: Draw, op: str, t: Spec) -> Recipe:
    step, overlap = d.size("frame_step", most=600), d.size("overlap", most=600, least=0)
    x = t[*d.small_shape(0, 2, 3), d.size("frames", 4, 33), step + overlap]
    d.runs(math.prod(x.shape), overlap // (x.shape[-2] * step))
    return d.recipe(op, x, frame_step=step)


@generator(STACKER, i16, runtime="tflm")
def stacker(d: Draw, op: str, t: Spec) -> Recipe:
    channels, left = d.size("channels", most=130), d.size("stacker_left_context", 4, 33, least=0)
    d.runs(channels * (left + 1), left)
    return d.recipe(
        op,
        t[channels],
        num_channels=channels,
        stacker_left_context=left,
        stacker_right_context=0,
        stacker_step=1,
    )


@generator(CIRCULAR_BUFFER, i8, runtime="tflm")
def circular_buffer(d: Draw, op: str, t: Spec) -> Recipe:
    codes, slots = d.quantized(t, name="input"), d.size("slots", 9, 65)
    frame = d.size("width", 3, 9), d.size("channels", most=130)
    d.runs(slots * math.prod(frame), slots)
    output = codes[1, slots, *frame].variable()
    return d.recipe(op, codes[1, 1, *frame], output=output, cycles_max=d.pick("cycles_max", 1, 2, 3))

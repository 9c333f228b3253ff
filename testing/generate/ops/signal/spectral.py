"""Generators for the Fourier transform and the audio front end."""

import math

from oneop.kernels.ops.signal.spectral import MFCC, SPECTROGRAM
from oneop.schema.enums import Op
from oneop.schema.spec import Spec, f32
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator


@generator(Op.RFFT2D, f32)
def rfft2d(d: Draw, op: Op, t: Spec) -> Recipe:
    shape = d.shape(2, 4, most=1100)
    lengths = [d.pick("fft_height", 1, 1, 2, 4, 8, 16), d.pick("fft_width", 2, 4, 8, 16, 64, 256, 512, 1024)]
    d.reserve(math.prod(shape[:-2]) * math.prod(lengths))
    return d.recipe(op, t[shape], lengths)


@generator(SPECTROGRAM, f32)
def audio_spectrogram(d: Draw, op: str, t: Spec) -> Recipe:
    window = d.size("window_size", most=1100, least=2)
    stride, frames = d.size("stride", most=600), d.size("frames", 5, 130)
    x = t[window + (frames - 1) * stride + d.integer(0, stride - 1), d.size("channels", 3, 9)]
    d.reserve(frames * window * x.shape[1])
    return d.recipe(op, x, window_size=window, stride=stride, magnitude_squared=d.flag("magnitude_squared"))


@generator(MFCC, f32)
def mfcc(d: Draw, op: str, t: Spec) -> Recipe:
    x, channels = (
        t[d.size("channels", 2, 9), d.size("frames", 3, 65), d.number("bins", 257, 33, 100, 2, 513)],
        d.size("filterbank_channel_count", most=80),
    )
    return d.recipe(
        op,
        x,
        d.choice(16000, 8000, 22050),
        inputs=[d.values(x, 0, 100)],
        lower_frequency_limit=d.number("lower_frequency_limit", 20, 0, 300),
        upper_frequency_limit=d.number("upper_frequency_limit", 4000, 7600, 1000),
        filterbank_channel_count=channels,
        dct_coefficient_count=d.integer(1, channels),
    )

"""RFFT2D, and the audio front end: AudioSpectrogram and Mfcc. All work in float64, as LiteRT does."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from oneop.kernels.builtin import formula, prepare
from oneop.kernels.node import Node
from oneop.kernels.node.attributes import integer_attribute
from oneop.kernels.numerics.libm import c_function
from oneop.kernels.operand import require
from oneop.kernels.ops.linear.ordered import add_matmul
from oneop.kernels.types import FLOAT32, INT32
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array

SPECTROGRAM, MFCC = "AudioSpectrogram", "Mfcc"
_SPECTROGRAM_ATTRIBUTES = {"window_size": int, "stride": int, "magnitude_squared": bool}
_MFCC_DEFAULTS = {
    "lower_frequency_limit": 20,
    "upper_frequency_limit": 4000,
    "filterbank_channel_count": 40,
    "dct_coefficient_count": 13,
}
_LEAST_ENERGY = 1e-12
_WORKING_BYTES = 32  # for each value of a transform: its input and result, in complex128


@dataclass(frozen=True)
class Fourier:
    lengths: tuple[int, int]  # the last two axes are cut to these, or padded with zeros


@dataclass(frozen=True)
class Spectrogram:
    window_size: int
    stride: int
    length: int  # of the transform: the window, padded to a power of two
    magnitude_squared: bool


@dataclass(frozen=True)
class Mfcc:
    lowest_frequency: float
    highest_frequency: float
    channels: int
    coefficients: int


@prepare(
    Op.RFFT2D,
    inputs=("input", "fft_length"),
    operand_types={"fft_length": INT32},
    example="f32[4, 8], fft_length=[4, 8]",
)
def rfft2d(node: Node) -> Fourier:
    x, lengths = node.inputs
    x.require_least_rank(2)
    lengths.require_shape(2)
    height, width = node.integers(lengths, outputs=[Type.COMPLEX64])
    require(min(height, width) > 0, f"{lengths} must be positive; got {height} and {width}")
    out = node.output((*x.shape[:-2], height, width // 2 + 1), Type.COMPLEX64)
    node.limits.check_bytes(_WORKING_BYTES * out.size, f"the transform of {x}")
    return Fourier((height, width))


@formula(Op.RFFT2D, FLOAT32)
def fourier(plan: Fourier, x: Array, _: Array) -> Array:
    height, width = plan.lengths
    padded = np.zeros((*x.shape[:-2], height, width))
    kept = x[..., :height, :width]
    padded[..., : kept.shape[-2], : kept.shape[-1]] = kept
    spectrum = np.fft.rfft2(padded)
    spectrum.imag[spectrum.imag == 0] = -0.0  # as most of LiteRT's are: it negates them last
    return spectrum


def _integer_attributes(node: Node, *names: str) -> list[int]:
    """As in LiteRT, one that is missing is 0."""
    attributes = node.attributes
    return [integer_attribute(attributes, name, least=-(2**31), default=0) for name in names]


@prepare(
    SPECTROGRAM,
    inputs=("input",),
    attributes=_SPECTROGRAM_ATTRIBUTES,
    defaults={"stride": 1, "magnitude_squared": False},
    example="f32[64, 1], window_size=16, stride=8",
)
def audio_spectrogram(node: Node) -> Spectrogram:
    (x,) = node.inputs
    x.require_rank(2)
    window, stride, squared = _integer_attributes(node, *_SPECTROGRAM_ATTRIBUTES)
    require(window >= 2, f"window_size must be 2 or more; got {window}")
    require(stride >= 1, f"stride must be positive; got {stride}")
    (samples, channels), length = x.shape, 1 << (window - 1).bit_length()
    out = node.output((channels, max((samples - window) // stride + 1, 0), length // 2 + 1), x)
    node.limits.check_bytes(_WORKING_BYTES * out.size, f"the transform of {x}")
    return Spectrogram(window_size=window, stride=stride, length=length, magnitude_squared=bool(squared))


@formula(SPECTROGRAM, FLOAT32)
def spectrogram(plan: Spectrogram, x: Array) -> Array:
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(plan.window_size) / plan.window_size)
    frames = sliding_window_view(x.T, plan.window_size, axis=1)[:, :: plan.stride]
    spectrum = np.fft.rfft(frames * hann, plan.length)
    power = (spectrum.real**2 + spectrum.imag**2).astype(np.float32)
    return power if plan.magnitude_squared else np.sqrt(power)


@prepare(
    MFCC,
    inputs=("input", "sample_rate"),
    attributes=dict.fromkeys(_MFCC_DEFAULTS, int),
    defaults=_MFCC_DEFAULTS,
    example="f32[1, 2, 257], sample_rate=[16000]",
)
def mfcc(node: Node) -> Mfcc:
    x, rate = node.inputs
    x.require_rank(3)
    require(x.shape[2] >= 2, f"{x} needs two or more frequencies")
    rate.require_type(Type.INT32)
    rate.require_single()
    lowest, highest, channels, coefficients = _integer_attributes(node, *_MFCC_DEFAULTS)
    require(
        0 <= lowest < highest, f"the frequency limits must rise from 0 or more; got {lowest} to {highest}"
    )
    require(
        1 <= coefficients <= channels,
        f"dct_coefficient_count is 1 to the {channels} channels of the filterbank; got {coefficients}",
    )
    longest = max(x.shape[0] * x.shape[1], x.shape[2], coefficients)
    node.limits.check_bytes(_WORKING_BYTES * channels * longest, f"a filterbank of {channels} channels")
    out = node.output((*x.shape[:2], coefficients), x)
    node.work_budget(f"a DCT of {channels} channels").charge(values=out.size * channels)
    return Mfcc(lowest, highest, channels, coefficients)


@formula(MFCC, FLOAT32)
def cepstrum(plan: Mfcc, power: Array, rate: Array) -> Array:
    require(rate.item() > 0, f"the sample rate must be positive; got {rate.item()}")
    bin_width = 0.5 * rate.item() / (power.shape[2] - 1)
    first, last = int(1.5 + plan.lowest_frequency / bin_width), int(plan.highest_frequency / bin_width)
    if last >= power.shape[2]:  # LiteRT's answer to a limit above half the sample rate
        return np.zeros((*power.shape[:2], plan.coefficients))
    # Triangles, evenly spaced in mels. A bin lies between two peaks, and is shared by their channels.
    low, high = _mels(np.array([plan.lowest_frequency, plan.highest_frequency]))
    peaks = low + (high - low) / (plan.channels + 1) * np.arange(plan.channels + 2)  # with the two limits
    mels = _mels(np.arange(first, last + 1) * bin_width)
    below = np.searchsorted(peaks[1:-1], mels)
    magnitudes = np.sqrt(power[..., first : last + 1].astype(np.float64))
    falling = magnitudes * ((peaks[below + 1] - mels) / np.diff(peaks)[below])
    sums = np.zeros((*power.shape[:2], len(peaks)))
    np.add.at(sums.T, below + 1, (magnitudes - falling).T)  # in the order of the bins, as LiteRT adds them
    np.add.at(sums.T, below, falling.T)
    energies = sums[..., 1:-1]
    return _dct(c_function("log")(np.maximum(energies, _LEAST_ENERGY)), plan.coefficients)


def _dct(x: Array, coefficients: int) -> Array:
    """In LiteRT's order, which shows: the terms of a silent frame cancel, and leave only rounding errors."""
    channels = x.shape[-1]
    angles = np.outer(np.arange(channels) + 0.5, np.arange(coefficients) * (np.pi / channels))
    sums = np.zeros((*x.shape[:-1], coefficients))
    add_matmul(x, np.sqrt(2 / channels) * c_function("cos")(angles), sums)
    return sums


def _mels(hertz: Array) -> Array:
    return np.asarray(1127 * c_function("log1p")(hertz / 700))

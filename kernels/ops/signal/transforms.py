"""From samples to a spectrum and back, in tflite-micro's Signal library.

A spectrum's last axis holds the real and the imaginary part of each bin in turn.
"""

import numpy as np

from oneop.kernels.builtin import formula, prepare
from oneop.kernels.node import Node
from oneop.kernels.node.attributes import integer_attribute
from oneop.kernels.operand import require
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .fft import RealFft
from .type_attribute import check_type, default_type

WINDOW, AUTO_SCALE, ENERGY = "SignalWindow", "SignalFftAutoScale", "SignalEnergy"
RFFT, IRFFT = "SignalRfft", "SignalIrfft"
_FFT_TYPES = (Type.INT16, Type.INT32, Type.FLOAT32)
_FFT_BYTES = 64  # of working memory, for each sample
_LOWEST, _HIGHEST = -(2**15), 2**15 - 1


@dataclass(frozen=True)
class Weighting:
    shift: int


@dataclass(frozen=True)
class AutoScale:
    """Shifts a frame left as far as its peak allows, so that an integer FFT keeps more bits."""


@dataclass(frozen=True)
class Band:
    start: int
    end: int


@prepare(
    WINDOW,
    inputs=("input", "weights"),
    attributes={"shift": int},
    example="i16[2, 8], weights=i16[8], shift=12",
)
def window(node: Node) -> Weighting:
    x, weights = node.inputs
    x.require_least_rank(1)
    weights.require_type(Type.INT16)
    weights.require_rank(1)
    require(weights.size and x.size % weights.size == 0, f"{x} does not make whole frames for {weights}")
    node.output(x.shape, x)
    return Weighting(integer_attribute(node.attributes, "shift", most=31))


@formula(WINDOW, [Type.INT16], plan=Weighting)
def weighted(plan: Weighting, x: Array, weights: Array) -> Array:
    products = x.reshape(-1, len(weights)).astype(np.int32) * weights
    return np.asarray(np.clip(products >> plan.shift, _LOWEST, _HIGHEST))


@prepare(AUTO_SCALE, inputs=("input",), outputs=("output", "scale_bits"), example="i16[8]")
def auto_scale(node: Node) -> AutoScale:
    (x,) = node.inputs
    x.require_rank(1)
    node.output(x.shape, x)
    node.output((), Type.INT32)
    return AutoScale()


@formula(AUTO_SCALE, [Type.INT16], outputs=2, plan=AutoScale)
def scaled_up(plan: AutoScale, x: Array) -> tuple[Array, int]:
    peak = int(np.abs(_counted_for_peak(x)).max(initial=0))
    bits = 15 - peak.bit_length() if peak else 0
    return x << bits, bits


def _counted_for_peak(x: Array) -> Array:
    """tflite-micro's running peak wraps around at -32768, and stays negative while negative samples rise."""
    wraps = np.flatnonzero(x == _LOWEST)
    if not wraps.size:
        return x
    tail = x[wraps[-1] :]
    is_rising = (tail[:-1] < tail[1:]) & (tail[1:] < 0)
    return np.asarray(tail[1:][~np.logical_and.accumulate(is_rising)])


def _fft(node: Node, *, is_inverse: bool) -> RealFft:
    (x,) = node.inputs
    x.require_least_rank(1)
    check_type(node)
    length = integer_attribute(node.attributes, "fft_length")
    if is_inverse:
        require(x.shape[-1] == length + 2, f"{x} must end in {length + 2} values for fft_length {length}")
    else:
        require(0 < x.shape[-1] <= length, f"{x} must end in 1 to {length} samples for fft_length {length}")
    out = node.output((*x.shape[:-1], length if is_inverse else length + 2), x)
    node.limits.check_bytes(_FFT_BYTES * max(out.size, length), f"the transform of {x}")
    return RealFft.of(length, x.dtype, is_inverse=is_inverse)


@prepare(
    RFFT,
    inputs=("input",),
    attributes={"fft_length": int, "T": int},
    defaults=default_type,
    example="i16[12], fft_length=16",
)
def rfft(node: Node) -> RealFft:
    return _fft(node, is_inverse=False)


@formula(RFFT, _FFT_TYPES, plan=RealFft)
def spectrum(plan: RealFft, x: Array) -> Array:
    frames = x.reshape(-1, x.shape[-1])
    padded = np.zeros((len(frames), plan.length), x.dtype)
    padded[:, : x.shape[-1]] = frames
    return plan.forward(padded)


@prepare(
    IRFFT,
    inputs=("input",),
    attributes={"fft_length": int, "T": int},
    defaults=default_type,
    example="i16[18], fft_length=16",
)
def irfft(node: Node) -> RealFft:
    return _fft(node, is_inverse=True)


@formula(IRFFT, _FFT_TYPES, plan=RealFft)
def samples(plan: RealFft, x: Array) -> Array:
    return plan.inverse(x.reshape(-1, plan.length // 2 + 1, 2))


def _outside_band(plan: Band, energies: Array) -> Array:
    bins = np.arange(energies.size)
    return (bins < plan.start) | (bins >= plan.end)


@prepare(
    ENERGY,
    inputs=("input",),
    attributes={"start_index": int, "end_index": int},
    example="i16[18], start_index=1, end_index=8",
    unwritten=_outside_band,
)
def energy(node: Node) -> Band:
    (x,), attributes = node.inputs, node.attributes
    x.require_rank(1)
    require(x.size % 2 == 0, f"{x} must hold a real and an imaginary part for each bin")
    out = node.output((x.size // 2,), Type.UINT32)
    end = integer_attribute(attributes, "end_index", most=out.size)
    return Band(integer_attribute(attributes, "start_index", most=end), end)


@formula(ENERGY, [Type.INT16], plan=Band)
def squared_magnitudes(plan: Band, x: Array) -> Array:
    energies = np.zeros(x.size // 2, np.int64)
    squares = x[2 * plan.start : 2 * plan.end].astype(np.int64) ** 2
    energies[plan.start : plan.end] = squares[::2] + squares[1::2]
    return energies

"""From a spectrum's energies to features, in tflite-micro's Signal library.

The operators run in this order: a filter bank, a square root, noise subtraction, gain control (PCAN) and
a logarithm. All work in unsigned integers, which wrap around.
"""

import numpy as np

from oneop.kernels.builtin import formula, kernel, prepare
from oneop.kernels.machine.scratch import temporaries
from oneop.kernels.node import Context, Node
from oneop.kernels.node.attributes import integer_attribute
from oneop.kernels.node.state import State
from oneop.kernels.numerics.fixed_math import bit_length
from oneop.kernels.numerics.fixed_point import wrap32
from oneop.kernels.operand import Operand, require
from oneop.kernels.steps import Steps
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array

FILTER_BANK, SQUARE_ROOT, LOG = "SignalFilterBank", "SignalFilterBankSquareRoot", "SignalFilterBankLog"
SUBTRACTION, PCAN = "SignalFilterBankSpectralSubtraction", "SignalPCAN"
_WORKING_BYTES = 64  # for each channel, or each term of a filter bank
_LOW_WORD = 2**32 - 1
_SNR_BITS, _PCAN_BITS = 12, 6  # the fraction bits of PCAN's signal-to-noise ratio and of its output
_LN_2 = round(np.log(2) * 2**16)
_KNOTS = np.arange(129) / 128
_LOG2_EXCESS = np.round((np.log2(1 + _KNOTS) - _KNOTS) * 2**16).astype(np.int64)  # over a straight line


@dataclass(frozen=True)
class FilterBank:
    """Triangular filters. Each band is the falling side of one channel and the rising side of the next."""

    bins: Array  # of all the bands, one after another
    weights: Array  # [2, bins]: for the channel that ends in the band, and for the one that starts there
    edges: Array  # where each band starts among `bins`, and where the last one ends


@dataclass(frozen=True)
class SquareRoot:
    """Rounds to the nearest, and then undoes SignalFftAutoScale's shift."""


@dataclass(frozen=True)
class Subtraction:
    """The noise is a moving average of the signal. Odd channels have their own smoothing."""

    noise: State
    signal_weights: Array
    noise_weights: Array
    min_signal_remaining: int
    weight_bits: int  # the fraction bits of the three above
    noise_bits: int
    clamps: bool  # the noise never exceeds the signal


@dataclass(frozen=True)
class GainControl:
    snr_shift: int


@dataclass(frozen=True)
class Logarithm:
    input_shift: int
    output_scale: int


def _channels(node: Node) -> Operand:
    x = node.inputs[0]
    x.require_rank(1)
    node.limits.check_bytes(_WORKING_BYTES * x.size, f"working on {x}")
    return x


@prepare(
    FILTER_BANK,
    inputs=("input", "weights", "unweights", "frequency_starts", "weight_starts", "widths"),
    attributes={"num_channels": int},
    example="u32[4], i16[4], i16[4], i16.constant([0, 2]), i16.constant([0, 2]), i16.constant([2, 2]), "
    "num_channels=1",
)
def filter_bank(node: Node) -> FilterBank:
    x, *tables = node.inputs
    x.require_rank(1)
    channels = integer_attribute(node.attributes, "num_channels")
    for table in tables:
        table.require_type(Type.INT16)
        table.require_rank(1)
    for table in tables[2:]:
        require(table.size > channels, f"{table} needs {channels + 1} values for {channels} channels")
    weights, unweights, *bands = (node.values(table, [Type.UINT64]).astype(np.int64) for table in tables)
    frequency_starts, weight_starts, widths = (band[: channels + 1] for band in bands)
    require(widths.min() >= 0, f"{tables[4]} holds the negative width {widths.min()}")
    for starts, indexed in ((frequency_starts, x), (weight_starts, tables[0]), (weight_starts, tables[1])):
        is_outside = (widths > 0) & ((starts < 0) | (starts + widths > indexed.size))
        k = is_outside.argmax()
        require(not is_outside[k], f"band {k} reads {widths[k]} values from {starts[k]}, outside {indexed}")
    edges = np.concatenate([[0], np.cumsum(widths)])
    node.limits.check_bytes(_WORKING_BYTES * int(edges[-1]), f"a filter bank of {edges[-1]} terms")
    node.output((channels,), Type.UINT64)
    bins, taps = (
        np.arange(edges[-1]) + np.repeat(starts - edges[:-1], widths)
        for starts in (frequency_starts, weight_starts)
    )
    return FilterBank(bins, np.stack([weights[taps], unweights[taps]]).astype(np.uint64), edges)


@formula(FILTER_BANK, [Type.UINT32], plan=FilterBank)
def filtered(plan: FilterBank, x: Array, *tables: Array) -> Array:
    running = np.zeros((2, len(plan.bins) + 1), np.uint64)
    np.cumsum(plan.weights * x[plan.bins], axis=1, out=running[:, 1:])
    falling, rising = np.diff(running[:, plan.edges], axis=1)
    return np.asarray(rising[:-1] + falling[1:])


@prepare(SQUARE_ROOT, inputs=("input", "scale_bits"), example="u64[4], scale_bits=i32[()]")
def square_root(node: Node) -> SquareRoot:
    bits = node.operand("scale_bits")
    bits.require_type(Type.INT32)
    bits.require_single()
    node.output(_channels(node).shape, Type.UINT32)
    return SquareRoot()


@formula(SQUARE_ROOT, [Type.UINT64], plan=SquareRoot)
def roots(plan: SquareRoot, x: Array, scale_bits: Array) -> Array:
    bits = scale_bits.item()
    require(0 <= bits < 32, f"scale_bits must be 0..31; got {bits}")
    # float64 may be one off either way, so start below the root and test the two midpoints above.
    root = np.clip(np.sqrt(x), 1, _LOW_WORD - 1).astype(np.uint64) - 1
    for _ in range(2):
        root += x > root * (root + 1)
    return np.asarray(np.where(x > _LOW_WORD, root, np.minimum(root, 2**16 - 1)) >> bits)


_SMOOTHINGS = ("smoothing", "alternate_smoothing", "one_minus_smoothing", "alternate_one_minus_smoothing")
_SUBTRACTION_INTEGERS = ("min_signal_remaining", "smoothing_bits", "spectral_subtraction_bits")


@prepare(
    SUBTRACTION,
    inputs=("input",),
    outputs=("output", "noise_estimate"),
    has_state=True,
    attributes=dict.fromkeys(("num_channels", *_SMOOTHINGS, *_SUBTRACTION_INTEGERS), int)
    | {"clamping": bool},
    defaults={"clamping": False},
    example="u32[4], num_channels=4, smoothing=1, one_minus_smoothing=15, alternate_smoothing=2, "
    "alternate_one_minus_smoothing=14, min_signal_remaining=1, smoothing_bits=10, "
    "spectral_subtraction_bits=4",
)
def spectral_subtraction(node: Node) -> Subtraction:
    x, attributes = _channels(node), node.attributes
    x.require_shape(integer_attribute(attributes, "num_channels"))
    weights = np.array([integer_attribute(attributes, name) for name in _SMOOTHINGS], np.uint64)
    node.output(x.shape, x)
    node.output(x.shape, x)
    return Subtraction(
        noise=State.of(node, x.shape, x.type),
        signal_weights=np.resize(weights[:2], x.size),
        noise_weights=np.resize(weights[2:], x.size),
        min_signal_remaining=integer_attribute(attributes, "min_signal_remaining"),
        weight_bits=integer_attribute(attributes, "spectral_subtraction_bits", most=63),
        noise_bits=integer_attribute(attributes, "smoothing_bits", most=31),
        clamps=bool(integer_attribute(attributes, "clamping")),
    )


@kernel(SUBTRACTION, [Type.UINT32], plan=Subtraction, takes_context=True)
def subtract_noise(plan: Subtraction, x: Array, out: Array, estimate: Array, context: Context) -> Steps:
    temporaries(_WORKING_BYTES * x.size)

    def run() -> None:
        noise, signal = plan.noise.advance(context).values, x << plan.noise_bits
        noise[...] = (signal * plan.signal_weights + noise * plan.noise_weights) >> plan.weight_bits
        removed = np.minimum(noise, signal)
        if plan.clamps:
            noise[...] = removed
        floor = (x.astype(np.uint64) * plan.min_signal_remaining) >> plan.weight_bits
        np.maximum((signal - removed) >> plan.noise_bits, floor.astype(np.uint32), out=out)
        estimate[...] = noise

    return [run]


@prepare(
    PCAN,
    inputs=("input", "noise_estimate", "gain_lut"),
    attributes={"snr_shift": int},
    example="u32[4], noise_estimate=u32[4], gain_lut=i16[125], snr_shift=6",
)
def pcan(node: Node) -> GainControl:
    x, (_, noise, lut) = _channels(node), node.inputs
    noise.require_type(Type.UINT32)
    noise.require_shape(*x.shape)
    lut.require_type(Type.INT16)
    lut.require_rank(1)
    node.output(x.shape, x)
    return GainControl(integer_attribute(node.attributes, "snr_shift", most=63))


@formula(PCAN, [Type.UINT32], plan=GainControl)
def control_gain(plan: GainControl, x: Array, noise: Array, lut: Array) -> Array:
    """The signal-to-noise ratio r becomes r * r / 4 below 2, and r - 1 from there on."""
    gains = _gains(noise.astype(np.int64), lut.astype(np.int64)).astype(np.uint32)
    ratios = ((x.astype(np.uint64) * gains) >> plan.snr_shift) & _LOW_WORD
    dropped = _SNR_BITS - _PCAN_BITS
    squared, linear = ratios**2 >> (2 + _SNR_BITS + dropped), (ratios >> dropped) - (1 << _PCAN_BITS)
    return np.where(ratios < 2 << _SNR_BITS, squared, linear)


def _gains(noise: Array, lut: Array) -> Array:
    """The LUT holds the gains for 0, 1 and 2, and a parabola for each octave, in every four entries."""
    octaves, is_listed = bit_length(noise), noise <= 2
    first = np.where(is_listed, noise, 4 * octaves - 6)
    needed = int(np.where(is_listed, first, first + 2).max()) + 1
    require(needed <= len(lut), f"a noise estimate of {noise.max()} needs {needed} gains; got {len(lut)}")
    constant, linear, square = (lut.take(first + k, mode="clip") for k in range(3))
    place = (noise << 11 >> octaves) & 1023  # the ten bits after the leading one
    rise = wrap32(((square * place >> 5) + (linear << 5)) * place + 2**14) >> 15
    return np.where(is_listed, constant, constant + rise).astype(np.int16)


@prepare(
    LOG,
    inputs=("input",),
    attributes={"input_correction_bits": int, "output_scale": int},
    example="u32[4], input_correction_bits=3, output_scale=64",
)
def log(node: Node) -> Logarithm:
    attributes = node.attributes
    node.output(_channels(node).shape, Type.INT16)
    return Logarithm(
        input_shift=integer_attribute(attributes, "input_correction_bits", most=31),
        output_scale=integer_attribute(attributes, "output_scale"),
    )


@formula(LOG, [Type.UINT32], plan=Logarithm)
def logarithms(plan: Logarithm, x: Array) -> Array:
    """The base-2 logarithm in Q16 is the exponent, the mantissa and a correction from a table."""
    x = np.maximum(x << plan.input_shift, 1).astype(np.int64)
    exponents = bit_length(x) - 1
    mantissas = (x << 16 >> exponents) - 2**16
    knots, beyond = np.divmod(mantissas, 2**9)
    # tflite-micro divides the step by 2**16 where the knots are 2**9 apart, so it hardly interpolates.
    excess = _LOG2_EXCESS[knots] + ((_LOG2_EXCESS[knots + 1] - _LOG2_EXCESS[knots]) * beyond >> 16)
    natural = (((exponents << 16) + mantissas + excess) * _LN_2 + 2**15) >> 16
    return np.asarray(np.minimum(((natural * plan.output_scale + 2**15) & _LOW_WORD) >> 16, 2**15 - 1))

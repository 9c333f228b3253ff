"""Inputs, weights, biases and scales that exercise a sum of products and keep its result visible."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from oneop.kernels.registry import Key
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.spec import Spec, f32, i8, i32, i64, u8
from oneop.schema.values import Array, integer_range
from oneop.testing.generate.ops.multipliers import ROOM, multiplier_near_overflow
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.values import NEAR_OVERFLOW, few, scale_of, sum_tolerance, zero_of

# full: the largest products, all of one sign, which fill an accumulator.
# cancelling: the same, with a bias that takes the sum away again, so that its lowest bits show.
# large_bias: a bias that needs most of its bits.
# small: sums so small that the multiplier is near 1 or above it.
# saturating: most results lie beyond the output's range.
# near_overflow: rescaled sums that need all of their 32 bits.
_PATTERNS = (*["random"] * 4, "ties", "ties", "full", "full", "small", "small", "sparse")
_PATTERNS += ("cancelling", "large_bias", "saturating", NEAR_OVERFLOW)
_LARGEST_MULTIPLIER = 32


@dataclass(frozen=True)
class ProductOperands:
    """Each operand holds its values."""

    x: Spec
    weights: Spec
    bias: Spec | None
    output: Spec
    depth: int

    def recipe(self, d: Draw, op: Key, sizes: list[int] | None = None, **options: Any) -> Recipe:
        """`sizes` is the output shape of a transposed convolution, whose operands have another order."""
        is_packed = self.weights.type in (Type.INT4, Type.INT2)
        is_dynamic_range = self.x.type == Type.FLOAT32 and self.weights.type != Type.FLOAT32
        is_constant = d.pick(
            "constant_weights", *[True] * 4, *([] if is_packed or is_dynamic_range else [False])
        )
        feeds_bias = self.bias is not None and self.bias.type == Type.FLOAT32 and d.integer(0, 4) == 4
        roles = [(self.x, True), (self.weights, not is_constant)]
        roles = [*(roles[::-1] if sizes else roles), *([(self.bias, feeds_bias)] if self.bias else [])]
        operands = [Spec(x.type, x.shape, x.quantization) if is_fed else x for x, is_fed in roles]
        omitted = [None] if self.bias is None and op == Op.CONV_2D else []  # or its builder adds zeros
        return d.recipe(
            op,
            *([sizes] if sizes else []),
            *operands,
            *omitted,
            inputs=[x.values for x, is_fed in roles if is_fed],
            tolerance=sum_tolerance(self.depth),
            output=self.output,
            **options,
        )


def weight_type(d: Draw, t: Spec, *others: Spec) -> Spec:
    if t.type == Type.FLOAT32:
        return d.pick("weights", f32, f32, f32, i8, *others)
    return u8 if t.type == Type.UINT8 else d.pick("weights", *[i8] * 5, *others)


def bias_type(d: Draw, t: Spec, *, optional: bool = True, narrow: bool = True) -> Spec | None:
    """`narrow`: an int16 layer may have a 32-bit bias."""
    wide = [i64, i64, i32 if narrow else i64]
    types = {Type.FLOAT32: [f32] * 3, Type.INT16: wide}.get(t.type, [i32] * 3)
    return d.pick("bias", *types, *[None] * optional, on_request=[None] * (not optional))


def layer(
    d: Draw,
    x: Spec,
    weights: Spec,
    bias: Spec | None,
    *,
    axis: int,
    summed: tuple[int, ...] | None = None,
    per_channel: bool = False,
    activation: str = "NONE",
    offsets_weights: bool = False,
) -> ProductOperands:
    """`axis` of the weights counts the output's channels, and each sum runs over `summed`, or all others."""
    summed = summed or tuple(k for k in range(len(weights.shape)) if k != axis)
    depth, channels = math.prod(weights.shape[k] for k in summed), weights.shape[axis]
    count = channels if per_channel else 1
    d.foresee(math.prod(x.shape) * (not d.given) + math.prod(weights.shape))
    if x.type == Type.FLOAT32:
        return _float_layer(d, x, weights, bias, depth, axis, count)
    pattern = d.pattern(*_PATTERNS)
    x = d.quantized(x, name="input")
    output = d.quantized(Spec(x.type), _output_scale(d, x, activation), "output")
    if offsets_weights or weights.type == Type.UINT8:
        weights = d.quantized(weights, name="weights")
    x = x.constant(_inputs(d, x, pattern))
    codes = _weights(d, weights, pattern, axis)
    is_wide = bias.type == Type.INT64 if bias else weights.type == Type.INT16
    limit = 2.0 ** (40 if is_wide else 30)

    # The sums are estimated from the inputs' mean and spread, which is enough to choose scales.
    seen = x.values.astype(np.float64) - zero_of(x)
    gains = codes.astype(np.float64) - zero_of(weights)
    mean, deviation = seen.mean(), seen.std()
    means, deviations = mean * gains.sum(summed), deviation * np.sqrt(np.square(gains).sum(summed))
    if (worst := (np.abs(means) + 6 * deviations).max()) > limit:
        gains = np.trunc(gains * limit / worst)
        means, deviations = mean * gains.sum(summed), deviation * np.sqrt(np.square(gains).sum(summed))
    spread = 2 * deviations.max()
    size = max(spread + np.abs(means).max(), 2)
    if pattern == NEAR_OVERFLOW:
        largest = np.abs(seen).max() * np.abs(gains).sum(summed).max()
        multipliers, bias = _near_overflow(d, largest, bias, channels, count, x.dtype.itemsize)
    elif bias:
        if pattern == "cancelling":
            size = max(spread, 256)
        elif pattern == "large_bias":
            size = max(size, d.scale(2**15, limit / 2))
        offsets = d.rng.uniform(-1, 1, channels) * min(size, limit / 2)
        offsets /= 1 if pattern == "large_bias" else d.choice(2, 4, 32)
        bias = bias.constant((offsets - (means if pattern == "cancelling" else 0)).astype(bias.dtype))
    if pattern != NEAR_OVERFLOW:
        multipliers = _multipliers(d, pattern, integer_range(x.type), size, count)
        # Where padding keeps a wide sum from cancelling, it must still fit 32 bits once rescaled.
        multipliers = np.minimum(multipliers, 2.0 ** (31 - math.frexp(np.abs(means).max() + size)[1]))
    weights = weights.quantized(multipliers * scale_of(output) / scale_of(x), zero_of(weights), axis)
    return ProductOperands(
        x, weights.constant((gains + zero_of(weights)).astype(weights.dtype)), bias, output, depth
    )


def _float_layer(
    d: Draw, x: Spec, weights: Spec, bias: Spec | None, depth: int, axis: int, count: int
) -> ProductOperands:
    # As in trained layers, sums are about as large as inputs. Far larger ones would lose their last
    # bits to cancellation, in any order of adding.
    d.pattern("random", "random", "random", "sparse")
    size = 1 / math.sqrt(depth)
    if d.given:  # so that values neither fade nor grow along a chain of layers
        size *= 2 / max(float(np.sqrt(np.mean(np.square(d.given.values)))), 0.25)
    if weights.type == Type.FLOAT32:
        held = d.constant(weights, -size, size)
    else:
        low, high = integer_range(weights.type)
        scales = size / -low * 2 ** d.rng.uniform(-1, 1, count)
        # Converters never store -128, which LiteRT's x86 dynamic-range product gives the wrong sign.
        held = d.constant(weights.quantized(scales, 0, axis), max(low, -127), high)
    return ProductOperands(
        x.constant(d.values(x)), held, bias and d.constant(f32[weights.shape[axis]]), f32, depth
    )


def _output_scale(d: Draw, x: Spec, activation: str) -> float:
    """Mostly one that puts the activation's bounds among the codes."""
    spans = {"RELU6": (5, 16), "RELU_N1_TO_1": (1.5, 5)}
    low, high = (
        spans[activation] if activation in spans and d.integer(0, 5) else (2, 12) if d.given else (1, 256)
    )
    return d.scale(low, high) / (1 << 8 * x.dtype.itemsize)


def _farthest(spec: Spec, low: int, high: int) -> int:
    return max(low, high, key=lambda code: abs(code - zero_of(spec)))


def _inputs(d: Draw, x: Spec, pattern: str) -> Array:
    if d.given and d.given.shape == x.shape:
        return np.asarray(d.given.values)
    (low, high), zero = integer_range(x.type), zero_of(x)
    far = _farthest(x, low, high)
    if pattern in ("small", "ties"):
        reach = d.choice(1, 3) if pattern == "small" else d.choice(3, 8, high - low)
        return d.values(x, max(low, zero - reach), min(high, zero + reach), "random")
    if pattern in ("full", NEAR_OVERFLOW):
        return d.values(x, pattern="high" if far == high else "low")
    if pattern == "cancelling":
        near = d.values(x, max(low, far - 2), min(high, far + 2), "random")
        return np.where(few(d.rng, x.shape), near, far).astype(x.dtype)
    return d.values(x)


def _weights(d: Draw, weights: Spec, pattern: str, axis: int) -> Array:
    (low, high), zero = integer_range(weights.type), zero_of(weights)
    # Converters leave out the lowest code, and some kernels count on that.
    if weights.type in (Type.INT8, Type.INT16) and not d.flag("lowest_weight", one_in=3):
        low += 1
    if pattern == "small":
        return d.values(weights, max(low, zero - 2), min(high, zero + 2), "random")
    if pattern not in ("full", "cancelling", NEAR_OVERFLOW):
        return d.values(weights, low, high, "random")
    inward = d.values(Spec(Type.INT32, weights.shape), 0, (high - low) // d.choice(8, 64, 256), "random")
    signs = d.rng.random([size if k == axis else 1 for k, size in enumerate(weights.shape)]) < 0.5
    return np.where(signs, high - inward, low + inward).astype(weights.dtype)


def _multipliers(d: Draw, pattern: str, codes: tuple[int, int], size: float, count: int) -> Array:
    """Those that bring a sum of `size` to about the end of the output's range."""
    gain = d.scale(*{"saturating": (3, 32), "small": (1 / 32, 1)}.get(pattern, (0.4, 1.2)))
    exponents = math.log2(gain * (codes[1] - codes[0]) / 2 / size) + d.rng.uniform(-2, 0.5, count) * (
        count > 1
    )
    # A left shift would overflow where padding keeps a large sum from cancelling.
    exponents = np.minimum(
        exponents, -d.scale(0.1, 2) if pattern == "cancelling" else math.log2(_LARGEST_MULTIPLIER)
    )
    return np.asarray(2.0 ** (np.round(exponents) if pattern == "ties" else exponents))


def _near_overflow(
    d: Draw, largest: float, bias: Spec | None, channels: int, count: int, code_size: int
) -> tuple[Array, Spec | None]:
    """Multipliers and a bias under which sums of products of up to `largest` just fit, once rescaled."""
    multiplier = multiplier_near_overflow(d, largest)
    # A bias can fill the sum instead. Neither 16-bit layers nor XNNPACK shift far to the left.
    if bias or code_size > 1 or d.profile.delegate:
        shift = d.integer(-8 if bias and bias.type == Type.INT64 else 0, 5)
        multiplier = min(multiplier, math.frexp(multiplier)[0] * 2**shift)
    if bias:
        room = min(ROOM / 2 ** math.frexp(multiplier)[1], integer_range(bias.type)[1]) - largest
        shares = d.rng.choice([-1, 1], channels) * np.minimum(d.rng.uniform(0.4, 1.2, channels), 1)
        bias = bias.constant((shares * max(room, 0)).astype(bias.dtype))
    return multiplier * d.rng.uniform(0.9 if count > 1 else 1, 1, count), bias


def is_per_channel(weights: Spec) -> bool:
    return bool(weights.quantization and not weights.quantization.per_tensor)

"""The plans of operators that sum inputs times weights and add a bias, shared by every target.

A plan is a geometry, which says what is multiplied by what, and an arithmetic, which says how.
"""

import math
from enum import StrEnum, auto

import numpy as np

from oneop.kernels.numerics.activation import Bounds
from oneop.kernels.numerics.fixed_point import Rescale
from oneop.kernels.operand import KernelError, Operand
from oneop.kernels.ops.window import Window
from oneop.kernels.plan import Parameters, Plan
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array

SIGNED_WEIGHTS = (Type.INT8, Type.INT4, Type.INT2)
UNBOUNDED = Bounds(-math.inf, math.inf)


@dataclass(frozen=True)
class FloatSum:
    """`clamp(sum(x * w) + bias)`. The weights and the bias may be of another float type than `x`."""

    bounds: Bounds
    # Whether to add the terms in the order of the inputs, from zero, and then the bias, rounding after
    # every multiply and every add. Padding adds no terms.
    exact: bool = False

    def parameters(self) -> Parameters:
        return self.bounds.parameters()


@dataclass(frozen=True)
class IntegerSum:
    """`clamp(rescale(sum((x - input_zero_point) * (w - weight_zero_point)) + bias) + output_zero_point)`."""

    input_zero_point: int
    weight_zero_point: int
    rescale: Rescale  # of shape [channels], even if the weights have one scale
    output_zero_point: int
    output_type: np.dtype[np.integer]
    bounds: Bounds
    accumulator_bits: int = 32  # or 64; a sum that does not fit wraps

    def parameters(self) -> Parameters:
        return {
            "input_offset": -self.input_zero_point,
            "weights_offset": -self.weight_zero_point,
            **self.rescale.parameters(),
            "output_offset": self.output_zero_point,
            **self.bounds.parameters(),
            "accumulator_bits": self.accumulator_bits,
        }


class Dequantization(StrEnum):
    """The orders in which LiteRT's dynamic-range kernels turn integers back into float32.

    `sum` is that of `(code - zero_point) * w`, and `dot` that of `code * w`. `scale` is
    `weight_scale * input_scale`.
    """

    ONE_SCALE = auto()  # sum * scale + bias
    SCALES_IN_TURN = auto()  # sum * weight_scale * input_scale + bias
    EACH_TERM = auto()  # each term is scaled in turn, and the terms are added as in an exact `FloatSum`
    FLOAT_OFFSET = auto()  # (dot - zero_point * sum(w)) * scale, all in float32
    SPARSE_PER_TENSOR = auto()  # bias - scale * zero_point * sum(w) + dot * scale
    SPARSE_PER_CHANNEL = auto()  # bias - input_scale * zero_point * weight_scale * sum(w) + dot * scale


@dataclass(frozen=True, eq=False)
class DynamicRangeSum:
    """Floats quantized to int8 at every run: each row of a matrix, or each image of a batch, by itself.

    The result is `clamp(sum(code * w) * (weight_scale * input_scale) + bias)` in float32, where `code`
    is less its zero point. UINT8 weights hold int8 codes.
    """

    weight_scales: Array  # float32, of shape [channels]
    symmetric: bool
    bounds: Bounds
    dequantization: Dequantization = Dequantization.ONE_SCALE

    def parameters(self) -> Parameters:
        return {
            "input_quantization": "symmetric" if self.symmetric else "asymmetric",
            **self.bounds.parameters(),
        }


@dataclass(frozen=True, eq=False)
class BlockwiseSum:
    """An asymmetric `DynamicRangeSum` whose weights have a scale for each block of a row.

    The result is `clamp((dot - zero_point * total) * input_scale + bias)` in float32. `dot` adds up each
    block's integer `sum(code * w)` times its scale, in order. `total` does the same for `sum(w)`.
    """

    weight_scales: Array  # float32, of shape [channels, blocks]
    weight_zero_points: Array | None  # likewise shaped; None if all are 0
    bounds: Bounds
    exact: bool = False  # whether a block's sum is rounded between scaling and adding it

    def parameters(self) -> Parameters:
        return {"input_quantization": "asymmetric", **self.bounds.parameters()}


Arithmetic = FloatSum | IntegerSum | DynamicRangeSum | BlockwiseSum


def sums_in_order(arithmetic: Arithmetic | None) -> bool:
    """Whether it adds floats in a fixed order, which rules out BLAS and Winograd."""
    if isinstance(arithmetic, DynamicRangeSum):
        return arithmetic.dequantization is Dequantization.EACH_TERM
    return isinstance(arithmetic, FloatSum | BlockwiseSum) and arithmetic.exact


@dataclass(frozen=True)
class Convolution(Plan):
    """CONV_2D's weights are `[channels, *window.sizes, input channels / groups]`."""

    window: Window
    groups: int
    arithmetic: Arithmetic

    def parameters(self) -> Parameters:
        return {**self.window.parameters(), "groups": self.groups, **self.arithmetic.parameters()}


@dataclass(frozen=True)
class DepthwiseConvolution(Plan):
    """The weights are `[1, *window.sizes, channels]`; channel `c` reads input channel `c // multiplier`."""

    window: Window
    multiplier: int
    arithmetic: Arithmetic

    def parameters(self) -> Parameters:
        return {
            **self.window.parameters(),
            "depth_multiplier": self.multiplier,
            **self.arithmetic.parameters(),
        }


@dataclass(frozen=True)
class FullyConnected(Plan):
    """The input is `[rows, depth]` whatever its shape, and the weights are `[channels, depth]`."""

    rows: int
    depth: int
    arithmetic: Arithmetic

    def parameters(self) -> Parameters:
        return {"rows": self.rows, "depth": self.depth, **self.arithmetic.parameters()}


def channel_scales(weights: Operand, channels: int) -> Array:
    scales = weights.scales
    if scales.size != 1 and scales.shape != (channels,):
        raise KernelError(
            f"{weights} needs one scale, or one for each of {channels} channels; "
            f"it has {weights.quantization}"
        )
    return np.broadcast_to(scales.ravel(), channels) if scales.size == 1 else scales

"""Resampling of the height and width of images. Codes are resampled as they are, whatever the scales."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oneop.kernels.builtin import formula, kernel, prepare
from oneop.kernels.machine.scratch import private, scratch
from oneop.kernels.node import Node
from oneop.kernels.numerics.reductions import working_float
from oneop.kernels.operand import require
from oneop.kernels.ops import delegation
from oneop.kernels.ops.versions import has_option
from oneop.kernels.plan import Parameters, Plan
from oneop.kernels.steps import Copy, Step, Steps
from oneop.kernels.types import ANY, EIGHT_BIT, FLOATS, INT32, STRING
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.quantization import round_away
from oneop.schema.records import dataclass
from oneop.schema.values import Array

WEIGHT_BITS = 10
FINE_WEIGHT_BITS = 11
_FIXED_POINT = (Type.INT8, Type.INT16)
_TABLE_BYTES = 64  # for each row or column, while the tables are computed
_EXAMPLE = "f32[1, 2, 2, 3], size=[4, 4]"


class Samples(NamedTuple):
    """Output `o` mixes the inputs `lower[o]` and `upper[o]`, and `weight[o]` is the upper one's share.

    Weights are float32, but integers of `WEIGHT_BITS` fractional bits for INT8 and INT16. At the edges,
    where the two inputs are the same, a weight can lie outside 0..1.
    """

    lower: Array
    upper: Array
    weight: Array

    def parameters(self, axis: str) -> Parameters:
        tables = {"lower": self.lower.astype(np.int32), "upper": self.upper.astype(np.int32)}
        tables["weight"] = self.weight.astype(np.float32 if self.weight.dtype.kind == "f" else np.int32)
        return {f"{axis}_{name}": table for name, table in tables.items()}


@dataclass(frozen=True, eq=False)
class Bilinear(Plan):
    rows: Samples
    columns: Samples
    exact: bool  # float32: each corner times its row's weight, and then times its column's

    def parameters(self) -> Parameters:
        return self.rows.parameters("row") | self.columns.parameters("column")


@dataclass(frozen=True, eq=False)
class FineBilinear(Plan):
    """For both 8-bit types. Its weights have `FINE_WEIGHT_BITS` fractional bits, and ties go upward."""

    rows: Samples
    columns: Samples

    def parameters(self) -> Parameters:
        return self.rows.parameters("row") | self.columns.parameters("column")


@dataclass(frozen=True, eq=False)
class CornerWeightBilinear(Bilinear):
    """For UINT8. A corner's two weights are multiplied first, and the corners are added row by row."""


@dataclass(frozen=True, eq=False)
class Nearest(Plan):
    """The input row and column that each output row and column copies."""

    rows: Array
    columns: Array

    def parameters(self) -> Parameters:
        return {"rows": self.rows.copy(), "columns": self.columns.copy()}


@prepare(
    Op.RESIZE_BILINEAR,
    inputs=("input", "size"),
    versions={4: Type.INT16, 3: has_option("half_pixel_centers"), 2: Type.INT8},
    operand_types={"size": INT32},
    example=_EXAMPLE,
    float_error="interpolated",
)
def bilinear(node: Node) -> Bilinear | FineBilinear:
    (x, size), options = node.inputs, node.options
    require(  # LiteRT lets the pair through when the size is computed
        size.constant is None or not (options.align_corners and options.half_pixel_centers),
        "align_corners and half_pixel_centers cannot both be set",
    )
    lengths = _lengths(node)
    node.offer(delegation.resize)
    if node.profile.bilinear_has_11_bit_weights:
        return FineBilinear(*(_fine_samples(old, new, options) for old, new in lengths))
    samples = _fixed_point_samples if x.type in _FIXED_POINT else _float_samples
    rows, columns = (samples(old, new, options) for old, new in lengths)
    if node.profile.bilinear_multiplies_weights_first and x.type == Type.UINT8:
        return CornerWeightBilinear(rows, columns, exact=False)
    return Bilinear(rows, columns, exact=x.type == Type.FLOAT32 and node.exact)


@prepare(
    Op.RESIZE_NEAREST_NEIGHBOR,
    inputs=("input", "size"),
    versions={4: Type.INT16, 3: has_option("half_pixel_centers", "align_corners"), 2: Type.INT8},
    operand_types={"size": INT32},
    example=_EXAMPLE,
)
def nearest(node: Node) -> Nearest:
    return Nearest(*(_nearest_inputs(old, new, node.options) for old, new in _lengths(node, least=0)))


def _lengths(node: Node, least: int = 1) -> list[tuple[int, int]]:
    """Adds the output, and gives the height and the width before and after."""
    x, size = node.inputs
    x.require_rank(4)
    size.require_shape(2)
    batch, *old, channels = x.shape
    new = node.integers(size)
    require(min(new) >= least, f"the height and width in {size} must be {least} or more; got {new}")
    require(min(old) > 0 or 0 in new, f"{x} has no pixels to resize")
    node.output((batch, *new, channels), x)
    node.limits.check_bytes(sum(new) * _TABLE_BYTES, f"resizing to {new}")
    return list(zip(old, new, strict=True))


def _ratio(old: int, new: int, options: Any) -> tuple[int, int]:
    return (old - 1, new - 1) if options.align_corners and new > 1 else (old, new)


def _centre(options: Any) -> np.float32:
    return np.float32(0.5 if options.half_pixel_centers else 0)


def _positions(old: int, new: int, options: Any) -> Array:
    """Where each output falls in the input. Rounding to float32 at each step decides which pixel is read."""
    numerator, denominator = np.array(_ratio(old, new, options), np.float32)
    centres = np.arange(new).astype(np.float32) + _centre(options)
    return np.asarray(centres * (numerator / denominator))


def _clamped(indices: Array, length: int) -> Array:
    return np.clip(indices.astype(np.intp), 0, length - 1)


def _nearest_inputs(old: int, new: int, options: Any) -> Array:
    positions = _positions(old, new, options)
    return _clamped(round_away(positions) if options.align_corners else np.floor(positions), old)


def _float_samples(old: int, new: int, options: Any) -> Samples:
    positions = _positions(old, new, options) - _centre(options)
    lower = _clamped(np.floor(positions), old)
    return Samples(lower, _clamped(np.ceil(positions), old), positions - lower.astype(np.float32))


def fixed_point_positions(old: int, new: int, options: Any) -> Array:
    """With `WEIGHT_BITS` fractional bits. The step is rounded, so the last ones can lie past the image."""
    one, (numerator, denominator) = 1 << WEIGHT_BITS, _ratio(old, new, options)
    step = (one * numerator + denominator // 2) // denominator
    return np.arange(new) * step + (step // 2 - one // 2 if options.half_pixel_centers else 0)


def _fixed_point_samples(old: int, new: int, options: Any) -> Samples:
    one, positions = 1 << WEIGHT_BITS, fixed_point_positions(old, new, options)
    lower = _clamped(positions // one, old)
    return Samples(lower, _clamped((positions + one - 1) // one, old), positions - lower * one)


def _fine_samples(old: int, new: int, options: Any) -> Samples:
    numerator, denominator = np.array(_ratio(old, new, options), np.float32)
    step, centre = numerator / denominator, _centre(options)
    positions = np.clip(np.arange(new).astype(np.float32) * step + (centre * step - centre), 0, old - 1)
    lower = _clamped(positions, old)
    weights = np.rint((positions - lower.astype(np.float32)) * 2**FINE_WEIGHT_BITS)
    return Samples(lower, _clamped(lower + 1, old), weights.astype(np.int64))


@kernel(Op.RESIZE_NEAREST_NEIGHBOR, ANY - STRING)
def copy_nearest(plan: Nearest, x: Array, size: Array, out: Array) -> Steps:
    return [_gather(x, plan.rows, plan.columns, out)]


@kernel(Op.RESIZE_BILINEAR, FLOATS)
def float_bilinear(plan: Bilinear, x: Array, size: Array, out: Array) -> Steps:
    total = scratch(out.shape, working_float(out.dtype))
    return [*_interpolate(plan, x, total, one=1), Copy(total, out)]


@kernel(Op.RESIZE_BILINEAR, {Type.UINT8}, plan=Bilinear)
def uint8_bilinear(plan: Bilinear, x: Array, size: Array, out: Array) -> Steps:
    total = scratch(out.shape, np.float32)
    return [*_interpolate(plan, x, total, one=1), partial(np.add, total, 0.5, out, casting="unsafe")]


@formula(Op.RESIZE_BILINEAR, {Type.UINT8}, plan=CornerWeightBilinear)
def corner_weight_bilinear(plan: CornerWeightBilinear, x: Array, size: Array) -> Array:
    corners = (
        x[:, rows[:, None], columns] * np.outer(row_weights, column_weights)[..., None]
        for rows, row_weights in _sides(plan.rows, one=1)
        for columns, column_weights in _sides(plan.columns, one=1)
    )
    return np.asarray(sum(corners) + 0.5)


@kernel(Op.RESIZE_BILINEAR, EIGHT_BIT, plan=FineBilinear)
def fine_bilinear(plan: FineBilinear, x: Array, size: Array, out: Array) -> Steps:
    total = scratch(out.shape, np.int64)
    return [
        *_interpolate(plan, x, total, one=1 << FINE_WEIGHT_BITS),
        partial(np.add, total, 1 << (2 * FINE_WEIGHT_BITS - 1), total),
        partial(np.right_shift, total, 2 * FINE_WEIGHT_BITS, out, casting="unsafe"),
    ]


@kernel(Op.RESIZE_BILINEAR, _FIXED_POINT, plan=Bilinear)
def fixed_point_bilinear(plan: Bilinear, x: Array, size: Array, out: Array) -> Steps:
    total, negative = scratch(out.shape, np.int64), scratch(out.shape, bool)
    return [
        *_interpolate(plan, x, total, one=1 << WEIGHT_BITS),
        partial(np.less, total, 0, negative),  # so that ties go away from zero
        partial(np.subtract, total, negative, total),
        partial(np.add, total, 1 << (2 * WEIGHT_BITS - 1), total),
        partial(np.right_shift, total, 2 * WEIGHT_BITS, out, casting="unsafe"),
    ]


def _interpolate(plan: Bilinear | FineBilinear, x: Array, total: Array, one: int) -> Steps:
    """Adds the four weighted corners in LiteRT's order, on which floats and UINT8's rounding depend.

    The row weights are applied before the columns are repeated, while there are fewer values.
    """
    batch, height, width, channels = total.shape
    used = np.union1d(plan.columns.lower, plan.columns.upper)
    pixels, term = scratch((batch, height, len(used), channels), x.dtype), scratch(total.shape, total.dtype)
    steps: list[Step] = [partial(total.fill, 0)]
    bands = []
    for rows, row_weights in _sides(plan.rows, one):
        bands.append(scratch(pixels.shape, total.dtype))
        steps.append(_gather(x, rows, used, pixels))
        steps.append(partial(np.multiply, pixels, row_weights[:, None, None], bands[-1]))
    for columns, column_weights in _sides(plan.columns, one):
        # Repeated for each channel, as NumPy is slow to broadcast along a short axis.
        weights = private((width, channels), total.dtype, column_weights[:, None])
        positions = np.searchsorted(used, columns)
        for band in bands:
            steps += [
                partial(band.take, positions, 2, term, "clip"),
                partial(np.multiply, term, weights, term),
                partial(np.add, total, term, total),
            ]
    return steps


def _sides(samples: Samples, one: int) -> list[tuple[Array, Array]]:
    return [(samples.lower, one - samples.weight), (samples.upper, samples.weight)]


def _gather(x: Array, rows: Array, columns: Array, out: Array) -> Step:
    batch, height, width, channels = x.shape
    pixels = np.add.outer(rows * width, columns, out=private(out.shape[1:3], np.intp))
    image = x.reshape(batch, height * width, channels)
    return partial(image.take, pixels, 1, out, "clip")  # the default mode would buffer the output

"""Sets the GEMM kernel up for each arithmetic: float, integer and dynamic-range."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory
from oneop.kernels.jit.codegen.sizes import Size
from oneop.kernels.jit.codegen.values import F32, I8, I16, I32, U8, DType, Value
from oneop.kernels.jit.expressions.stages import Clamp, Site, Stage
from oneop.kernels.jit.movement.copies import native_copy
from oneop.kernels.jit.numerics.dynamic_range import ORDERS, RowQuantizer, TermScales
from oneop.kernels.jit.numerics.requantize import requantize
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.machine.scratch import cached, is_constant, private, shapes_vary
from oneop.kernels.numerics.dynamic_range import signed
from oneop.kernels.operand import Operand
from oneop.kernels.ops.linear.plans import Dequantization, DynamicRangeSum, FloatSum, IntegerSum
from oneop.kernels.ops.window import Axis, Window
from oneop.kernels.steps import Step
from oneop.schema.records import dataclass
from oneop.schema.values import Array, ceil_div

from .gemm import Layout, any_batch, as_rows, gemm_kernel
from .panels import STREAMS, Packing, Panels, as_floats, pack, plan_packing
from .staging import Staging, pitch, reach
from .tiling import band_height, best_tile, nominal_rows

_FEW_PIXELS = 8  # below this, weights are read so seldom that their size counts more than widening them


@dataclass(frozen=True, eq=False)
class Factors:
    """The two sides of a convolution. A matrix product is one whose image is a single column."""

    x: Array  # [images, height, width, channels]
    weights: Array  # [1 or images, channels, height, width, depth]
    window: Window
    groups: int = 1
    is_matrix: bool = False

    @classmethod
    def of_matrices(cls, x: Array, weights: Array) -> "Factors":
        """`[images, rows, depth]` by `[1 or images, channels, depth]`."""
        column = Window((Axis(input=x.shape[1], output=x.shape[1]), Axis(input=1, output=1)))
        return cls(x[:, :, None], weights[:, :, None, None], column, is_matrix=True)

    @property
    def is_column(self) -> bool:
        """Whether each row of the image is one pixel, which is multiplied by itself."""
        rows, columns = self.window.axes
        return rows == Axis(input=rows.input, output=rows.input) and columns == Axis(input=1, output=1)

    @property
    def weight_sums(self) -> Array:
        """Of each channel of constant weights. They wrap, as accumulators do."""
        return cached(_channel_sums, self.weights[0])


def _channel_sums(weights: Array) -> Array:
    return weights.sum((1, 2, 3), I32, out=private((len(weights),), I32))


def supports(arithmetic: object, x: Operand, weights: Operand, bias: Operand | None, axis: int = 0) -> bool:
    """Whether 32-bit lanes give this operator's exact results. `axis` is that of the weights' channels."""
    if not (x.size and weights.size):
        return False
    if isinstance(arithmetic, FloatSum):
        return all(operand.dtype == F32 for operand in (x, weights, bias or x))
    if isinstance(arithmetic, DynamicRangeSum):
        fits = weights.dtype.itemsize == 1 and _depth(weights, axis) < 2**15
        return (
            fits and weights.is_constant and arithmetic.dequantization in (*ORDERS, Dequantization.EACH_TERM)
        )
    if not isinstance(arithmetic, IntegerSum) or weights.dtype.itemsize > 1:
        return False
    if x.dtype == I16 and arithmetic.input_zero_point:
        return False
    if arithmetic.accumulator_bits == 32:
        return True
    if weights.constant is None or (bias and bias.constant is None):
        return False
    magnitudes = np.abs(np.moveaxis(weights.constant, axis, 0).astype(I16) - arithmetic.weight_zero_point)
    start = np.abs(bias.constant.ravel().astype(np.float64)) if bias and bias.constant is not None else 0
    return bool((magnitudes.reshape(len(magnitudes), -1).sum(1) * 2**15 + start < 2**31).all())


def is_finite(weights: Operand) -> bool:
    """Whether zeros of padding are sure to add nothing, as if they were skipped."""
    return weights.constant is not None and bool(np.isfinite(weights.constant).all())


def gemm(
    arithmetic: object, factors: Factors, bias: Array | None, out: Array, then: Sequence[Stage] = ()
) -> list[Step]:
    """`out` has the channels last, and the pixels before them in any shape."""
    if isinstance(arithmetic, FloatSum):
        return float_product(factors, bias, [Clamp(*arithmetic.bounds), *then], out, exact=arithmetic.exact)
    if isinstance(arithmetic, DynamicRangeSum):
        return _dynamic_range_gemm(arithmetic, factors, bias, then, out)
    assert isinstance(arithmetic, IntegerSum)
    stages = requantizing(arithmetic)
    zero_points = arithmetic.input_zero_point, arithmetic.weight_zero_point
    return integer_product(factors, *zero_points, bias, [*stages, *then], out)


def plain_gemm(factors: Factors, out: Array) -> Step:
    """With constant weights and no epilogue. The matrices are float32, or int16 with an even depth."""
    layout = _layout(factors, factors.x.dtype, out)
    panels, packing = _panels(layout, factors.weights, factors.x.dtype)
    assert not packing
    return _launch(layout, factors.x, None, panels, [], out)


def float_product(
    factors: Factors,
    bias: Array | None,
    stages: Sequence[Stage],
    out: Array,
    *,
    exact: bool = False,
    term_scales: TermScales | None = None,
) -> list[Step]:
    """If `exact`, the sums are those of an exact `FloatSum`, provided that padding meets finite weights."""
    layout = _layout(factors, F32, out, exact)
    panels, packing = _panels(layout, factors.weights, F32)
    staging = Staging.of(F32) if factors.window.is_padded else None
    if exact and bias is not None:
        stages, bias = [add_bias(bias), *stages], None
    panels = replace(panels, bias=None if bias is None else Memory(bias), term_scales=term_scales)
    return [*packing, _launch(layout, factors.x, staging, panels, stages, out)]


def requantizing(plan: IntegerSum) -> list[Stage]:
    """From 32-bit accumulators to the output's codes."""
    return requantize(plan.rescale, plan.output_zero_point, plan.bounds, plan.output_type)


def add_bias(bias: Array) -> Stage:
    return _AddBias(Memory(bias.ravel()))


@dataclass(frozen=True)
class _AddBias:
    bias: Memory

    def __call__(self, value: Value, site: Site) -> Value:
        return value + site.fetch(self.bias)


def integer_product(
    factors: Factors,
    zero_point: int,
    weight_zero_point: int,
    bias: Array | None,
    stages: Sequence[Stage],
    out: Array,
) -> list[Step]:
    """The stages get the int32 sums, which wrap."""
    x = factors.x
    is_fixed = is_constant(factors.weights) and (bias is None or is_constant(bias))
    dtype, offset = _staged_type(x.dtype, is_fixed and factors.weights.dtype == I8 and not weight_zero_point)
    if dtype == I16:
        offset = zero_point
    else:  # bytes cannot hold a code less its zero point, so the bias makes up for the rest
        bias = (0 if bias is None else bias.ravel()) - (zero_point - offset) * factors.weight_sums
    layout = _layout(factors, dtype, out)
    panels, packing = _integer_panels(layout, factors, weight_zero_point)
    if bias is not None:
        panels = replace(panels, bias=Memory(bias if bias.dtype == I32 else bias.astype(I32)))
    return [*packing, _launch(layout, x, Staging.of(dtype, offset, zero_point - offset), panels, stages, out)]


def _dynamic_range_gemm(
    plan: DynamicRangeSum, factors: Factors, bias: Array | None, then: Sequence[Stage], out: Array
) -> list[Step]:
    x, factors = factors.x, replace(factors, weights=signed(factors.weights))
    # Each row of a matrix has its own scale and zero point, and so has each image of a batch.
    pixels = 1 if factors.is_matrix else math.prod(factors.window.output)
    if plan.dequantization is Dequantization.EACH_TERM:
        rows = RowQuantizer.of(x.reshape(len(x), -1), plan.symmetric, F32)
        floats = replace(factors, x=rows.codes.reshape(x.shape), weights=cached(as_floats, factors.weights))
        stages, scales = [Clamp(*plan.bounds), *then], rows.term_scales(plan, pixels)
        return [rows.step, *float_product(floats, bias, stages, out, exact=True, term_scales=scales)]
    dtype, offset = _staged_type(I8, may_use_bytes=True)
    rows = RowQuantizer.of(x.reshape(out.size // out.shape[-1] // pixels, -1), plan.symmetric, dtype, offset)
    layout = _layout(factors, dtype, out)
    panels, packing = _integer_panels(layout, factors, 0)
    assert not packing  # `supports` takes only constant weights
    is_exact_fit = layout.run % layout.per_step == 0 and not factors.window.is_padded
    staging = None if is_exact_fit else Staging.of(dtype, padding=rows.zero_points[: len(x)])
    weight_sums = factors.weight_sums if rows.has_zero_points else None
    stages = [rows.dequantize(plan, weight_sums, bias, pixels), Clamp(*plan.bounds), *then]
    return [rows.step, _launch(layout, rows.codes.reshape(x.shape), staging, panels, stages, out)]


def _depth(weights: Operand, axis: int) -> int:
    return weights.size // weights.shape[axis]


def _staged_type(dtype: DType, may_use_bytes: bool) -> tuple[DType, int]:
    """The type in which codes are multiplied, and what to take from them to fit it."""
    byte = isa().byte_input
    if byte is None or dtype.itemsize > 1 or not may_use_bytes:
        return I16, 0
    if byte == dtype:
        return byte, 0
    return byte, -128 if byte == U8 else 128


def _layout(factors: Factors, dtype: DType, out: Array, exact: bool = False) -> Layout:
    (rows, columns), groups, target = factors.window.axes, factors.groups, isa()
    channels, depth = factors.weights.shape[1] // groups, factors.weights.shape[4]
    is_fused = bool(target.dot_pairs) if dtype == I16 else not exact
    is_free = factors.is_column and shapes_vary()
    height = nominal_rows(rows.output) if is_free else rows.output
    widest = STREAMS * target.lanes if height * columns.output == 1 else channels
    tile = best_tile(target, height, columns.output, min(channels, widest), is_fused)
    input_row = rows.stride * pitch(columns, groups * depth) * dtype.itemsize
    output_row = columns.output * groups * channels * out.itemsize
    sizes = input_row, output_row, factors.weights[0].size * dtype.itemsize
    band = band_height(tile, rows.output, *sizes)
    reuses = band_height(tile, height, *sizes) // tile.height * ceil_div(columns.output, tile.width)
    if is_free:
        rows, band = rows._replace(input=Size(rows.input), output=Size(rows.output)), Size(band)
    return Layout(
        rows=rows,
        columns=columns,
        groups=groups,
        depth=depth,
        channels=channels,
        dtype=dtype,
        tile=tile,
        band=band,
        reuses=reuses,
        exact=exact,
        is_one_run=factors.is_column,
    )


def _panels(layout: Layout, weights: Array, dtype: DType, zero_point: int = 0) -> tuple[Panels, list[Step]]:
    """Constant weights are packed now, and any others by the steps."""
    runs = layout.rows.size * layout.runs
    packing = Packing(layout.groups, runs, isa().lanes, layout.per_step, dtype, fill=zero_point)
    if not is_constant(weights):
        packed, copies = plan_packing(weights, packing)
        return Panels(Memory(packed), zero_point=zero_point), [native_copy(copy) for copy in copies]
    taken = zero_point if dtype == I16 else 0  # bytes cannot hold a weight less its zero point
    return Panels(Memory(cached(pack, weights, packing, taken)), zero_point=zero_point - taken), []


def _integer_panels(layout: Layout, factors: Factors, zero_point: int) -> tuple[Panels, list[Step]]:
    """A matrix may meet a single row, so its weights stay bytes, to be widened as they are read."""
    is_reused = not factors.is_matrix and math.prod(factors.window.output) >= _FEW_PIXELS
    widens = layout.dtype == I16 and is_reused and is_constant(factors.weights)
    return _panels(layout, factors.weights, I16 if widens else factors.weights.dtype, zero_point)


def _launch(
    layout: Layout, x: Array, staging: Staging | None, panels: Panels, stages: Sequence[Stage], out: Array
) -> Native:
    assert x[0].flags.c_contiguous
    # The last step of a run may read past it, against weights of zero.
    staged = (reach(layout.rows, layout.band) * layout.pitch + layout.per_step) * layout.dtype.itemsize
    tile, steps = layout.tile, layout.rows.size * layout.runs * layout.steps
    tiles = out.size / (tile.height * tile.width * min(layout.block, layout.channels))
    source = Memory(x, free=(0, 1)) if layout.is_one_run else any_batch(x)
    return Native(
        gemm_kernel,
        *(layout, source, staging, panels, stages, as_rows(out)),
        items=len(x) * math.prod(layout.grid),
        cost=tiles * tile.cycles * (steps + 2 * len(stages)),
        local=layout.tile_bytes + (staged if staging else 0),
    )

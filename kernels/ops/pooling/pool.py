"""The average, maximum and root mean square of each window. Padding is left out."""

from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.machine.scratch import private, scratch
from oneop.kernels.node import Node
from oneop.kernels.numerics.activation import Bounds, activation_bounds, clamp
from oneop.kernels.numerics.reductions import first_zero_wins, working_float
from oneop.kernels.ops import delegation
from oneop.kernels.ops.sliding import charge_in_order, coverage, slide, slide_in_order
from oneop.kernels.ops.window import Axis, Window
from oneop.kernels.plan import Parameters, Plan
from oneop.kernels.steps import Step, Steps
from oneop.kernels.types import FLOATS, QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array

_VERSIONS = {3: Type.INT16, 2: Type.INT8}
_EXAMPLE = "f32[1, 4, 4, 3], filter=2, stride=2"


@dataclass(frozen=True)
class Pool(Plan):
    """Codes are pooled as they are: as in LiteRT, the output's scale only places the bounds."""

    window: Window
    bounds: Bounds
    exact: bool  # float32, with each window's taps taken in row-major order

    @property
    def axes(self) -> dict[int, Axis]:
        return dict(enumerate(self.window.axes, 1))

    def parameters(self) -> Parameters:
        return self.window.parameters() | self.bounds.parameters()


@prepare(Op.AVERAGE_POOL_2D, inputs=("input",), versions=_VERSIONS, is_sum=True, example=_EXAMPLE)
@prepare(Op.L2_POOL_2D, inputs=("input",), example=_EXAMPLE)
def summing_pool(node: Node) -> Pool:
    plan = pool(node)
    if plan.exact:
        charge_in_order(node, plan.axes)
    return plan


@prepare(Op.MAX_POOL_2D, inputs=("input",), versions=_VERSIONS, example=_EXAMPLE)
def pool(node: Node) -> Pool:
    (x,), options = node.inputs, node.options
    x.require_rank(4)
    batch, *spatial, channels = x.shape
    sizes, strides = (options.filter_height, options.filter_width), (options.stride_h, options.stride_w)
    window = Window.over(spatial, sizes, strides, options.padding)
    out = node.output((batch, *window.output, channels), x)
    if node.op == Op.MAX_POOL_2D:
        node.offer(delegation.max_pool)
    bounds = activation_bounds(options, out, to_even=node.profile.bounds_round_to_even)
    return Pool(window, bounds, exact=x.type == Type.FLOAT32 and node.exact)


def bind_tap_counts(window: Window, dtype: DTypeLike) -> Array:
    """How many real inputs each window holds, shaped `[height, width, 1]`, in the kernel's own memory."""
    counts = private((*window.output, 1), dtype)
    (_, rows), (_, columns) = map(coverage, window.axes)
    return np.multiply(rows[:, None, None], columns[:, None], counts, casting="unsafe")


@kernel(Op.MAX_POOL_2D, FLOATS | QUANTIZED)
def max_pool(plan: Pool, x: Array, out: Array) -> Steps:
    low, high = (np.array(bound, out.dtype) for bound in plan.bounds)
    # fmax skips NaN, as LiteRT's comparison does.
    steps: list[Step] = [*slide(np.fmax, low, x, plan.axes, out), partial(np.minimum, out, high, out=out)]
    if plan.exact:
        steps += first_zero_wins(
            x, out, lambda keys, least, initial: slide(np.minimum, initial, keys, plan.axes, least)
        )
    return steps


@kernel(Op.AVERAGE_POOL_2D, FLOATS)
def average_pool(plan: Pool, x: Array, out: Array) -> Steps:
    mean = scratch(out.shape, working_float(out.dtype))
    # Unlike np.maximum, clip keeps a negative zero under RELU, as LiteRT does.
    return [*_mean(plan, x, mean), partial(mean.clip, *plan.bounds, out, casting="unsafe")]


@kernel(Op.L2_POOL_2D, FLOATS)
def l2_pool(plan: Pool, x: Array, out: Array) -> Steps:
    squares, mean = (scratch(array.shape, working_float(out.dtype)) for array in (x, out))
    return [
        partial(np.square, x, squares, dtype=squares.dtype),
        *_mean(plan, squares, mean),
        partial(np.sqrt, mean, mean),
        *clamp(mean, plan.bounds, out),
    ]


@kernel(Op.AVERAGE_POOL_2D, QUANTIZED)
def quantized_average_pool(plan: Pool, x: Array, out: Array) -> Steps:
    """Rounds ties away from zero. Sums are exact in float64, and a quotient is a tie only if it truly is."""
    mean, half = (scratch(out.shape, np.float64) for _ in range(2))
    return [
        *_mean(plan, x, mean),
        partial(np.copysign, 0.5, mean, half),
        partial(np.add, mean, half, mean),
        *clamp(mean, plan.bounds, out),  # its cast truncates
    ]


def _mean(plan: Pool, x: Array, out: Array) -> Steps:
    add_windows = slide_in_order if plan.exact else slide
    counts = bind_tap_counts(plan.window, out.dtype)
    return [*add_windows(np.add, 0, x, plan.axes, out), partial(np.divide, out, counts, out)]

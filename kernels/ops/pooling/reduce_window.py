"""Reductions over windows that slide along every axis."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.machine.scratch import scratch, temporaries
from oneop.kernels.node import Node
from oneop.kernels.numerics.reductions import Reducer, has_negative_zero, working_float
from oneop.kernels.operand import Operand, require, same_type
from oneop.kernels.ops.sliding import charge_in_order, slide, slide_in_order, tap_slices
from oneop.kernels.ops.window import Axis
from oneop.kernels.steps import Copy, Step, Steps
from oneop.kernels.types import BOOL, NUMBERS
from oneop.schema.enums import Op, ReduceWindowFunction
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape

_FUNCTIONS: dict[ReduceWindowFunction, Reducer] = {
    ReduceWindowFunction.ADD: Reducer.SUM,
    ReduceWindowFunction.MUL: Reducer.PRODUCT,
    ReduceWindowFunction.MINIMUM: Reducer.MIN,
    ReduceWindowFunction.MAXIMUM: Reducer.MAX,
    ReduceWindowFunction.ALL: Reducer.ALL,
    ReduceWindowFunction.ANY: Reducer.ANY,
}
_BODIES: dict[Op | str, Reducer] = {
    **dict.fromkeys((Op.ADD, Op.STABLEHLO_ADD), Reducer.SUM),
    **dict.fromkeys((Op.MUL, Op.STABLEHLO_MULTIPLY), Reducer.PRODUCT),
    **dict.fromkeys((Op.MINIMUM, Op.STABLEHLO_MINIMUM), Reducer.MIN),
    **dict.fromkeys((Op.MAXIMUM, Op.STABLEHLO_MAXIMUM), Reducer.MAX),
    **dict.fromkeys((Op.LOGICAL_AND, Op.STABLEHLO_AND), Reducer.ALL),
    **dict.fromkeys((Op.LOGICAL_OR, Op.STABLEHLO_OR), Reducer.ANY),
}
_KEEPING_NAN: dict[Reducer, np.ufunc] = {Reducer.MAX: np.maximum, Reducer.MIN: np.minimum}


@dataclass(frozen=True)
class WindowReduction:
    """The input is dilated, padded or cropped onto a canvas of `init_value`, where the windows slide."""

    reducer: Reducer
    placement: tuple[Axis, ...]  # for each index of the input, its one position on the canvas
    axes: tuple[Axis, ...]
    exact: bool  # float32, from `init_value` through each window's taps in row-major order

    @property
    def canvas(self) -> Shape:
        return tuple(axis.input for axis in self.axes)

    @property
    def moving_axes(self) -> dict[int, Axis]:
        """Those along which a window is more than a copy."""
        return {position: axis for position, axis in enumerate(self.axes) if axis.output != axis.input}


@prepare(
    Op.REDUCE_WINDOW,
    inputs=("input", "init_value", "window_shape", "window_strides", "window_dilations"),
    defaults={"reduce_function": ReduceWindowFunction.ADD},
    operand_types=dict.fromkeys(("window_shape", "window_strides", "window_dilations"), (Type.INT64,)),
    example="f32[4, 4], init_value=0.0, window_shape=i64[2].constant([2, 2]), "
    "window_strides=i64[2].constant([2, 2]), window_dilations=i64[2].constant([1, 1])",
)
def reduce_window(node: Node) -> WindowReduction:
    x, _, *geometry = node.inputs
    function = node.options.reduce_function
    require(
        function in _FUNCTIONS,
        f"reduce_function is one of {', '.join(known.name for known in _FUNCTIONS)}; got {function}",
    )
    sizes, strides, dilations = (_per_axis(node.integers(given), str(given), x) for given in geometry)
    placement = [_placement(length) for length in x.shape]
    return _plan(node, _FUNCTIONS[function], placement, sizes, strides, dilations)


@prepare(
    Op.STABLEHLO_REDUCE_WINDOW,
    inputs=("input", "init_value"),
    example="f32[4, 4], init_value=0.0, window_dimensions=[2, 2], window_strides=[2, 2], "
    "base_dilations=[1, 1], window_dilations=[1, 1], padding=[0, 0, 0, 0], "
    'body_subgraph_index=SingleOpModel("ADD", f32[1], f32[1])',
)
def stablehlo_reduce_window(node: Node) -> WindowReduction:
    (x, _), options = node.inputs, node.options
    body = node.context.subgraph(options.body_subgraph_index).ops
    require(
        len(body) == 1 and body[0] in _BODIES,
        f"its body must be just one of {', '.join(map(str, _BODIES))}; got {list(map(str, body[:8]))}",
    )
    sizes = _per_axis(options.window_dimensions, "window_dimensions", x)
    ones = [1] * x.rank
    strides = _per_axis(list(options.window_strides) or ones, "window_strides", x)
    dilations = _per_axis(list(options.window_dilations) or ones, "window_dilations", x)
    base_dilations = _per_axis(list(options.base_dilations) or ones, "base_dilations", x)
    padding = list(options.padding) or [0] * 2 * x.rank
    require(len(padding) >= 2 * x.rank, f"padding needs two numbers for each axis of {x}; got {padding}")
    placement = list(map(_placement, x.shape, base_dilations, padding[::2], padding[1::2]))
    require(
        not any(padding) or all(axis.input > 0 for axis in placement),
        f"padding {padding} leaves nothing of {x}",
    )
    return _plan(node, _BODIES[body[0]], placement, sizes, strides, dilations)


def _per_axis(values: Sequence[int], name: str, x: Operand) -> Sequence[int]:
    """As in LiteRT, values beyond the rank are ignored."""
    used = values[: x.rank]
    require(
        len(used) == x.rank and all(0 < value < 2**63 for value in used),
        f"{name} needs a positive number for each axis of {x}; got {list(used)}",
    )
    return used


def _placement(length: int, dilation: int = 1, before: int = 0, after: int = 0) -> Axis:
    canvas = max((length - 1) * dilation + 1, 0) + before + after
    return Axis(input=canvas, output=length, size=1, stride=dilation, dilation=1, before=-before)


def _plan(
    node: Node,
    reducer: Reducer,
    placement: Sequence[Axis],
    sizes: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
) -> WindowReduction:
    x, initial = node.operand("input"), node.operand("init_value")
    initial.require_single()
    axes = []
    for placed, size, stride, dilation in zip(placement, sizes, strides, dilations, strict=True):
        room = placed.input - ((size - 1) * dilation + 1)
        output = max(room // stride + 1, 0)
        axes.append(Axis(placed.input, output, size=size, stride=stride, dilation=dilation, before=0))
    exact = x.type in (Type.FLOAT32, Type.FLOAT64) and not reducer.is_logical and node.exact
    plan = WindowReduction(reducer, tuple(placement), tuple(axes), exact=exact)
    node.limits.check_shape(plan.canvas, x.dtype.itemsize, f"{x.name}, padded")
    node.output([axis.output for axis in axes], same_type(x, initial))
    if exact:
        charge_in_order(node, plan.moving_axes, by_taps=reducer.is_extreme)
    return plan


@kernel((Op.REDUCE_WINDOW, Op.STABLEHLO_REDUCE_WINDOW), NUMBERS | BOOL)
def reduce_windows(plan: WindowReduction, x: Array, initial: Array, *rest: Array) -> Steps:
    out, initial = rest[-1], initial.reshape(())
    steps: list[Step] = []
    if plan.canvas != x.shape or any(axis.before or axis.stride > 1 for axis in plan.placement):
        canvas = scratch(plan.canvas, x.dtype)
        steps, x = [Copy(initial, canvas), *_place(plan.placement, x, canvas)], canvas
    if not plan.exact:
        return [*steps, *_in_any_order(plan, x, initial, out)]
    x, out = np.atleast_1d(x, out)
    if plan.reducer.is_extreme:
        return [*steps, *_in_any_order(plan, x, initial, out), _settle_ties(plan, x, initial, out)]
    return [*steps, *slide_in_order(plan.reducer.ufunc, initial, x, plan.moving_axes, out)]


def _in_any_order(plan: WindowReduction, x: Array, initial: Array, out: Array) -> Steps:
    combine = _KEEPING_NAN.get(plan.reducer, plan.reducer.ufunc)
    steps: Steps = []
    if plan.moving_axes:
        total = scratch(out.shape, _accumulator_type(plan.reducer, x.dtype))
        steps = slide(combine, _neutral(plan.reducer, total.dtype), x, plan.moving_axes, total)
        x = total
    return [*steps, partial(combine, initial, x, out=out, casting="unsafe")]


def _settle_ties(plan: WindowReduction, x: Array, initial: Array, out: Array) -> Step:
    """Redoes a maximum or minimum tap by tap where the order shows: with NaN or a negative zero.

    LiteRT keeps the extreme so far only if it wins or ties, so a NaN replaces it and is then replaced.
    """
    keeps = np.greater_equal if plan.reducer == Reducer.MAX else np.less_equal
    temporaries(2 * out.size)

    def run() -> None:
        if np.isnan(out).any() or has_negative_zero(x) or has_negative_zero(initial):
            out[...] = initial
            for reads, writes in tap_slices(plan.moving_axes, x.ndim):
                np.copyto(out[writes], x[reads], where=~keeps(out[writes], x[reads]))

    return run


def _place(placement: Sequence[Axis], x: Array, canvas: Array) -> Steps:
    taps = [next(axis.taps(), None) for axis in placement]
    if None in taps:  # all of the input is cropped away
        return []
    _, on_canvas, in_input = zip(*filter(None, taps), strict=True)
    return [Copy(x[in_input], canvas[on_canvas])]


def _accumulator_type(reducer: Reducer, dtype: np.dtype[Any]) -> np.dtype[Any]:
    if reducer.is_logical:
        return np.dtype(bool)
    return dtype if dtype.kind in "biu" else working_float(dtype)


def _neutral(reducer: Reducer, dtype: np.dtype[Any]) -> Any:
    """Unlike the other reductions, these keep infinities."""
    if dtype.kind == "f" and reducer.is_extreme:
        return -np.inf if reducer == Reducer.MAX else np.inf
    return reducer.initial(dtype)

"""Operators that surround a tensor's values with others, or put others between them."""

from typing import Any

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.index_maps import Box, Padded
from oneop.kernels.node import Node
from oneop.kernels.operand import Operand, require, same_type
from oneop.kernels.ops.copying import (
    Region,
    copies,
    cut,
    integer_list,
    margins,
    padding_value,
    require_same_quantization,
    scalar,
)
from oneop.kernels.ops.versions import rank_above
from oneop.kernels.registry.op_definition import Versions
from oneop.kernels.steps import Steps
from oneop.kernels.types import FLOAT8, INDICES, INT32
from oneop.schema.enums import MirrorPadMode, Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array, frozen

Paddings = tuple[tuple[int, int], ...]  # before and after each axis
_PADDINGS = INDICES | {Type.INT16, Type.INT8, Type.BOOL}
_PAD_VERSIONS: Versions = {6: FLOAT8, 5: Type.BOOL, 4: rank_above("input", 4), 3: Type.INT16, 2: Type.INT8}


@dataclass(frozen=True)
class Pad:
    paddings: Paddings
    fill: Any  # the stored value; None if it is an input that is not constant

    def index_map(self, node: Node) -> Padded | None:
        x, (out,) = node.inputs[0], node.outputs
        ranges = tuple(range(low, low + size) for size, (low, _) in zip(x.shape, self.paddings, strict=True))
        return (
            None
            if self.fill is None
            else Padded(Box(out.shape, ranges), frozen(np.array(self.fill, out.dtype)))
        )


@dataclass(frozen=True)
class MirrorPad:
    paddings: Paddings
    skipped: int  # 1 if the edge itself is not repeated


@dataclass(frozen=True)
class Dilation:
    """The input's `kept` values go to the output's `places`, and the rest of it is filled."""

    kept: Region
    places: Region


@prepare(
    Op.PAD,
    inputs=("input", "paddings"),
    optional=("padding_value",),
    versions=_PAD_VERSIONS,
    operand_types={"paddings": _PADDINGS},
    index_map=Pad.index_map,
    example="f32[2, 3], paddings=[[0, 0], [1, 2]]",
)
@prepare(
    Op.PADV2,
    inputs=("input", "paddings"),
    optional=("padding_value",),
    versions=_PAD_VERSIONS,
    operand_types={"paddings": _PADDINGS},
    index_map=Pad.index_map,
    example="f32[2, 3], paddings=[[0, 0], [1, 2]], padding_value=-1.0",
)
def pad(node: Node) -> Pad:
    (x, amounts), value = node.inputs, node.optional("padding_value")
    paddings = margins(node, amounts, x.rank)
    out = node.output(_padded_shape(x, paddings), x)
    if value is None:
        return Pad(paddings, padding_value(out if x.quantization or x.type == Type.UINT8 else x))
    _check_fill(value, x)
    if x.is_quantized:
        require_same_quantization(out, value)
    return Pad(paddings, None if value.constant is None else value.constant.ravel()[0])


@kernel((Op.PAD, Op.PADV2), copies=True)
def pad_with_value(plan: Pad, x: Array, paddings: Array, value: Array, out: Array) -> Steps:
    fill = value.reshape(()) if plan.fill is None else scalar(plan.fill, out)
    return padded(x, plan.paddings, fill, out)


def padded(x: Array, paddings: Paddings, fill: Array, out: Array) -> Steps:
    return _surrounded(x, _interior(x, paddings), fill, out)


@prepare(
    Op.MIRROR_PAD,
    inputs=("input", "paddings"),
    versions={3: Type.INT16, 2: Type.INT8},
    operand_types={"paddings": INDICES},
    example='f32[2, 3], paddings=[[0, 0], [1, 2]], mode="REFLECT"',
)
def mirror_pad(node: Node) -> MirrorPad:
    (x, amounts), mode = node.inputs, node.options.mode
    require(mode in list(MirrorPadMode), f"mode is REFLECT or SYMMETRIC; got {mode}")
    plan = MirrorPad(margins(node, amounts, x.rank), int(mode == MirrorPadMode.REFLECT))
    for axis, (size, pair) in enumerate(zip(x.shape, plan.paddings, strict=True)):
        most = max(size - plan.skipped, 0)
        require(max(pair) <= most, f"{mode} pads axis {axis} of {x} by at most {most}; got {list(pair)}")
    node.output(_padded_shape(x, plan.paddings), x)
    return plan


@kernel(Op.MIRROR_PAD, copies=True)
def pad_with_reflection(plan: MirrorPad, x: Array, paddings: Array, out: Array) -> Steps:
    """Places the input, then grows it by one axis at a time, so that corners mirror the borders."""
    inside = _interior(x, plan.paddings)
    pairs = [(x, cut(out, inside))]
    for axis in reversed(range(x.ndim)):
        (before, after), end = plan.paddings[axis], inside[axis].stop
        rows = cut(out, inside[:axis]).swapaxes(0, axis)
        pairs.append((rows[before + plan.skipped :][:before][::-1], rows[:before]))
        pairs.append((rows[: end - plan.skipped][::-1][:after], rows[end:]))
    return copies(pairs)


@prepare(
    Op.STABLEHLO_PAD,
    inputs=("input", "padding_value"),
    defaults=lambda operands, given: _no_padding(operands[0]),
    example="f32[3], padding_value=0.0, edge_padding_low=[1], interior_padding=[1]",
)
def stablehlo_pad(node: Node) -> Dilation:
    (x, value), options = node.inputs, node.options
    _check_fill(value, x)
    lows, highs, gaps = options.edge_padding_low, options.edge_padding_high, options.interior_padding
    require(
        len(lows) == len(highs) == len(gaps),
        f"its three paddings must have the same length; got {len(lows)}, {len(highs)} and {len(gaps)}",
    )
    lows, highs, gaps = ([*amounts, *[0] * x.rank][: x.rank] for amounts in (lows, highs, gaps))
    require(min(gaps, default=0) >= 0, f"interior_padding must not be negative; got {min(gaps, default=0)}")
    shape, plan = _dilation(x, lows, highs, [gap + 1 for gap in gaps])
    # LiteRT empties every axis when one is cropped away.
    node.output(shape if min(shape, default=1) > 0 else [0] * x.rank, x)
    return plan


@prepare(
    Op.DILATE,
    inputs=("input", "dilations", "padding_value"),
    operand_types={"dilations": INT32},
    example="f32[2, 3], dilations=[1, 2], padding_value=0.0",
)
def dilate(node: Node) -> Dilation:
    x, dilations, value = node.inputs
    _check_fill(value, x)
    steps = integer_list(node, dilations, x.rank)
    require(min(steps, default=1) >= 1, f"{dilations} must be positive; got {steps}")
    shape, plan = _dilation(x, [0] * x.rank, [0] * x.rank, steps)
    node.output(shape, x)
    return plan


@kernel((Op.STABLEHLO_PAD, Op.DILATE))
def pad_between(plan: Dilation, x: Array, *rest: Array) -> Steps:
    value, out = rest[-2:]
    return _surrounded(cut(x, plan.kept), plan.places, value.reshape(()), out)


def _no_padding(x: Operand | None) -> dict[str, list[int]]:
    names = ("edge_padding_low", "edge_padding_high", "interior_padding")
    return {name: [0] * x.rank for name in names} if x else {}


def _check_fill(value: Operand, x: Operand) -> None:
    same_type(x, value)
    value.require_single()


def _padded_shape(x: Operand, paddings: Paddings) -> list[int]:
    return [size + sum(pair) for size, pair in zip(x.shape, paddings, strict=True)]


def _interior(x: Array, paddings: Paddings) -> Region:
    return tuple(slice(low, low + size, 1) for size, (low, _) in zip(x.shape, paddings, strict=True))


def _dilation(x: Operand, lows: list[int], highs: list[int], steps: list[int]) -> tuple[list[int], Dilation]:
    """The output's shape and plan, if value i of an axis lands at `low + i * step`. Negative edges crop."""
    shape, kept, places = [], [], []
    for size, low, high, step in zip(x.shape, lows, highs, steps, strict=True):
        shape.append(low + max((size - 1) * step + 1, 0) + high)
        first = max(-(low // step), 0)
        count = max(size + min(high // step, 0) - first, 0)
        start = low + first * step if count else 0
        stride = step if count > 1 else 1
        kept.append(slice(first, first + count))
        places.append(slice(start, start + count * stride, stride))
    return shape, Dilation(tuple(kept), tuple(places))


def _surrounded(x: Array, places: Region, fill: Array, out: Array) -> Steps:
    """Copies `x` to its places in `out`, and fills the others."""
    if any(place.step > 1 for place in places):
        borders = [out]
    else:
        borders = [
            cut(out, (*places[:axis], side))
            for axis, place in enumerate(places)
            for side in (slice(place.start), slice(place.stop, None))
        ]
    return copies([*((fill, border) for border in borders), (x, cut(out, places))])

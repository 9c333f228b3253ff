"""Generators for the convolutions. `channels` are the output's, and `depth` is what one filter reads."""

import math
from typing import Any

from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.spec import Spec, f32, i4, i8, i16, u8
from oneop.testing.generate.ops.window import Window, measured, window
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.like import measures
from oneop.testing.generate.search.registry import generator

from .operands import bias_type, is_per_channel, layer, weight_type

_LINES = ("1xN", "1xN", "1xN", "Nx1")
_CONVOLUTIONS = (*["pointwise", "3x3", "any"] * 3, *_LINES, "5x5", "stem", "patches", "dilated", "global")
_UPSAMPLING = ("any", "any", "any", "2x2", "3x3", "4x4", "5x5", "patches", "1xN")
_DEPTHWISE = (
    *["3x3"] * 6,
    *["any"] * 3,
    *_LINES,
    "5x5",
    "5x5",
    "pointwise",
    "2x2",
    "stem",
    "dilated",
    "global",
)


def _options(d: Draw, w: Window) -> dict[str, Any]:
    return {"padding": w.padding, "stride": w.stride, "activation": d.activation()}


def _per_channel(d: Draw, weights: Spec, *, must: bool = False) -> bool:
    if weights.type in (Type.UINT8, Type.FLOAT32):
        return False
    return d.pick("per_channel", *([True] if must else [True, True, True, False]))


@generator(Op.CONV_2D, f32, i8, u8, i16)
def conv_2d(d: Draw, op: Op, t: Spec) -> Recipe:
    kind = d.pick("layer", *_CONVOLUTIONS)
    w = window(d, kind)
    groups = d.size("groups", 4, 33, ones=3 if kind == "any" else 24)
    if kind == "stem" and not d.given:
        depth = d.pick("depth", 3, 1, 4)
    else:
        depth = d.size("depth", given=d.given_size(-1) // groups)
    channels = d.size("channels", 35 // groups + 1, step=groups)
    w.reserve(d, channels, depth)
    x, options = t[w.batch, *w.spatial, groups * depth], _options(d, w)
    weights = weight_type(d, t, *([] if t.type == Type.FLOAT32 else [i4]))[channels, *w.filter, depth]
    # A bare rule stands for a library such as CMSIS-NN, and those have a branch for it.
    is_optional = d.profile.takes_conv_without_bias or d.profile.only_rule is not None
    bias, per_channel = bias_type(d, t, optional=is_optional), _per_channel(d, weights, must=groups > 1)
    operands = layer(d, x, weights, bias, axis=0, per_channel=per_channel, activation=options["activation"])
    return operands.recipe(d, op, dilation=w.dilation, **options)


@generator(Op.DEPTHWISE_CONV_2D, f32, i8, u8, i16)
def depthwise_conv_2d(d: Draw, op: Op, t: Spec) -> Recipe:
    kind = d.pick("layer", *_DEPTHWISE)
    w = window(d, kind)
    if kind == "stem":  # on one channel, which libraries hand to their plain convolution
        channels = d.size("channels", most=300)
        multiplier = d.pick("depth_multiplier", channels)
    else:
        multiplier = d.size("depth_multiplier", 8, 33, ones=4 if kind == "any" else 12)
        channels = d.size(
            "channels", max(35 // multiplier, 9), step=multiplier, given=d.given_size(-1) * multiplier
        )
    w.reserve(d, channels)
    x, options = t[w.batch, *w.spatial, channels // multiplier], _options(d, w)
    weights = weight_type(d, t, *([i4] if t.type == Type.INT8 else []))[1, *w.filter, channels]
    bias, per_channel = bias_type(d, t, narrow=False), _per_channel(d, weights, must=t.type == Type.FLOAT32)
    operands = layer(d, x, weights, bias, axis=3, per_channel=per_channel, activation=options["activation"])
    return operands.recipe(d, op, dilation=w.dilation, **options)


@generator(Op.TRANSPOSE_CONV, f32, i8, u8, i16)
def transpose_conv(d: Draw, op: Op, t: Spec) -> Recipe:
    """`height` and `width` are the output's."""
    w = window(d, d.pick("layer", *_UPSAMPLING), dilates=False, transposed=True)
    depth, channels = d.size("depth", given=d.given_size(-1)), d.size("channels")
    sizes, options = [w.batch, *w.spatial, channels], _options(d, w)
    w.reserve(d, channels, depth)
    d.reserve(math.prod(sizes))
    x, weights = t[w.batch, *w.output, depth], weight_type(d, t)[channels, *w.filter, depth]
    bias, per_channel = bias_type(d, t), _per_channel(d, weights)
    operands = layer(d, x, weights, bias, axis=0, per_channel=per_channel, activation=options["activation"])
    return operands.recipe(d, op, sizes, **options)


@generator((Op.CONV_3D, Op.CONV_3D_TRANSPOSE), f32)
def conv_3d(d: Draw, op: Op, t: Spec) -> Recipe:
    kind = d.pick("layer", "any", "any", "pointwise", "3x3", "patches")
    w = window(d, kind, rank=3, transposed=op == Op.CONV_3D_TRANSPOSE)
    depth, channels = d.size("depth", 17, given=d.given_size(-1)), d.size("channels", 17)
    w.reserve(d, channels, depth)
    bias = bias_type(d, t)
    options: dict[str, Any] = _options(d, w) | {"dilation": w.dilation}
    if op == Op.CONV_3D:
        x = t[w.batch, *w.spatial, depth]
        return layer(d, x, t[*w.filter, depth, channels], bias, axis=4).recipe(d, op, **options)
    sizes = [w.batch, *w.spatial, channels]
    d.reserve(math.prod(sizes))
    operands = layer(d, t[w.batch, *w.output, depth], t[*w.filter, channels, depth], bias, axis=3)
    return operands.recipe(d, op, sizes, **options)


@measures(Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.TRANSPOSE_CONV, Op.CONV_3D, Op.CONV_3D_TRANSPOSE)
def _sizes(recipe: Recipe) -> dict[str, Any]:
    x, weights = recipe.operands[:2]
    shape = x.shape
    if recipe.op in (Op.TRANSPOSE_CONV, Op.CONV_3D_TRANSPOSE):
        shape = tuple((recipe.inputs[0] if x.values is None else x.values).tolist())
    if recipe.op in (Op.CONV_3D, Op.CONV_3D_TRANSPOSE):
        depth, channels = weights.shape[3:] if recipe.op == Op.CONV_3D else weights.shape[:2:-1]
        return {**measured(shape[:-1], weights.shape[:3]), "depth": depth, "channels": channels}
    channels, *window_sizes, depth = weights.shape
    sizes = {"channels": channels, "depth": depth, "groups": shape[-1] // depth}
    if recipe.op == Op.DEPTHWISE_CONV_2D:
        sizes = {"channels": depth, "depth_multiplier": depth // shape[-1]}
    return {**measured(shape[:-1], tuple(window_sizes)), **sizes, "per_channel": is_per_channel(weights)}

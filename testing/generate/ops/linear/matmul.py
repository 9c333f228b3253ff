"""Generators for the matrix products: `rows` of `depth` values each give `channels` results."""

import math
from dataclasses import replace
from typing import Any

from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.spec import Spec, f32, i2, i4, i8, i16, i32, u8
from oneop.schema.values import Shape
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.like import measures
from oneop.testing.generate.search.registry import generator

from .operands import bias_type, is_per_channel, layer, weight_type


def _factors(d: Draw, size: int, count: int) -> Shape:
    """A shape of `count` axes that holds `size` values."""
    if count < 2:
        return (size,)[:count]
    divisors = [k for k in range(1, 9) if size % k == 0]
    first = d.choice(*divisors, *[k for k in divisors if 1 < k < size] * 3)  # an axis of 1 hides its stride
    return first, *_factors(d, size // first, count - 1)


@generator(Op.FULLY_CONNECTED, f32, i8, u8, i16)
def fully_connected(d: Draw, op: Op, t: Spec) -> Recipe:
    kind = d.pick("layer", "classifier", "classifier", "any", "any", "any", "flattening")
    if d.given:
        count = math.prod(d.given.shape)
        depth = count // d.given_size(0) if kind == "flattening" else d.given_size(-1)
        rows = count // depth
    else:
        rows = d.pick("rows", 1) if kind == "classifier" else d.size("rows", 17)
        depth = d.size("depth")
    channels = d.size("channels")
    d.reserve(rows * channels, rows * channels * depth)
    if d.given:
        shape, keeps = d.given.shape, kind != "flattening" and d.pick("keep_num_dims", True, True, False)
    elif kind == "flattening":  # a feature map, without a RESHAPE before it
        rank = d.pick("rank", 4, 4, 4, 3, 5)
        shape, keeps = (rows, *_factors(d, depth, rank - 1)), d.pick("keep_num_dims", False)
    else:
        rank = d.pick("rank", 2, 2, 2, 3, 3, 4, 4, 5, 6, *[1, 1] * (rows == 1), on_request=(7, 8))
        shape, keeps = (*_factors(d, rows, rank - 1), depth), d.flag("keep_num_dims")
    weights = weight_type(d, t, i4, i2, *([i16] if t.type == Type.INT16 else []))
    options: dict[str, Any] = {"activation": d.activation(), "keep_num_dims": keeps}
    if t.type == Type.FLOAT32 and weights is not f32:
        options["asymmetric_quantize_inputs"] = d.flag("asymmetric_quantize_inputs")
    per_channel = weights.type not in (Type.UINT8, Type.FLOAT32) and d.flag("per_channel")
    # Kernels keep a path for these, though converters write none.
    may_offset = t.type == weights.type == Type.INT8 and not (per_channel or d.given)
    offsets_weights = may_offset and d.flag("asymmetric_weights", one_in=3)
    d.offset_int16(t, d.profile.takes_int16_zero_points)
    operands = layer(
        d,
        t[shape],
        weights[channels, depth],
        bias_type(d, t),
        axis=0,
        per_channel=per_channel,
        activation=options["activation"],
        offsets_weights=offsets_weights,
    )
    return operands.recipe(d, op, **options)


@generator(Op.BATCH_MATMUL, f32, i8, i16)
def batch_matmul(d: Draw, op: Op, t: Spec) -> Recipe:
    kind = d.pick("layer", "any", "any", "attention", "projection")
    adj_x, adj_y = d.flag("adj_x") if kind == "any" else d.pick("adj_x", False), d.flag("adj_y")
    batch, rows, depth, channels = (
        d.size("batch", 12, 300, given=math.prod(d.given.shape[:-2]) if d.given else 0),
        d.size("rows", given=d.given_size(-1 if adj_x else -2)),
        d.size("depth", given=d.given_size(-2 if adj_x else -1)),
        d.size("channels"),
    )
    d.reserve(batch * rows * channels, batch * rows * channels * depth)
    type = weight_type(d, t, *([t] * 5 if t.type == Type.INT16 else []))
    is_dynamic_range = t.type == Type.FLOAT32 and type is i8
    # With more than one batch axis, LiteRT's dynamic-range kernel mixes up the rows' scales.
    counts = [*([] if batch > 1 else [0]), 1, *([] if is_dynamic_range else [2, 2, 3])]
    left = right = d.given.shape[:-2] if d.given else _factors(d, batch, d.pick("batch_axes", *counts))
    d.require(len(left) in counts)
    if kind == "projection":
        right = ()
    elif kind == "any" and d.given:
        right = tuple(d.choice(size, 1) for size in left)
    elif kind == "any":  # each axis is on one side at least
        sides = [d.choice((size, size), (size, 1), (1, size)) for size in left]
        left, right = (tuple(pair[side] for pair in sides) for side in range(2))
        left, right = (shape[1:] if shape[:1] == (1,) and d.boolean() else shape for shape in (left, right))
    x = t[*left, *((depth, rows) if adj_x else (rows, depth))]
    y = type[*right, *((channels, depth) if adj_y else (depth, channels))]
    operands = layer(
        d,
        x,
        y,
        None,
        axis=len(right) + (not adj_y),
        summed=(len(right) + adj_y,),
        per_channel=is_dynamic_range and d.flag("per_channel"),
        offsets_weights=t.type == Type.INT8,
    )
    if t.type == Type.INT8 and d.pick("output", i8, i8, i8, i32) is i32:
        operands = replace(operands, output=i32)
    is_asymmetric = is_dynamic_range and d.flag("asymmetric_quantize_inputs")
    return operands.recipe(d, op, adj_x=adj_x, adj_y=adj_y, asymmetric_quantize_inputs=is_asymmetric)


@measures(Op.FULLY_CONNECTED)
def _dense_sizes(recipe: Recipe) -> dict[str, Any]:
    x, weights = recipe.operands[:2]
    channels, depth = weights.shape
    sizes = {"rows": math.prod(x.shape) // depth, "depth": depth, "channels": channels}
    return {"layer": "any", "rank": len(x.shape), "per_channel": is_per_channel(weights), **sizes}


@measures(Op.BATCH_MATMUL)
def _matrix_sizes(recipe: Recipe) -> dict[str, Any]:
    x, y = (operand.shape for operand in recipe.operands)
    rows, depth = x[:-3:-1] if recipe.options.get("adj_x") else x[-2:]
    kind = "attention" if x[:-2] == y[:-2] and not recipe.options.get("adj_x") else "any"
    sizes = {"rows": rows, "depth": depth, "channels": y[-2 if recipe.options.get("adj_y") else -1]}
    return {"layer": kind, "batch": max(math.prod(x[:-2]), math.prod(y[:-2])), **sizes}

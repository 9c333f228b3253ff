"""Generators for the pools."""

from typing import Any

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, f32, i8, i16, u8
from oneop.testing.generate.ops.window import measured, window
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.like import measures
from oneop.testing.generate.search.registry import generator
from oneop.testing.generate.search.values import sum_tolerance

_LAYERS = (*["any", "global"] * 4, "2x2", "2x2", "3x3", "3x3", "5x5", "patches", "1xN", "Nx1")


@generator((Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D), f32, i8, u8, i16)
@generator(Op.L2_POOL_2D, f32)
def pool(d: Draw, op: Op, t: Spec) -> Recipe:
    w = window(d, d.pick("layer", *_LAYERS), dilates=False, longest=1100)
    channels, activation = d.size("channels", given=d.given_size(-1)), d.activation()
    w.reserve(d, channels)
    d.offset_int16(t)
    d.require(t.type != i16.type or w.taps < 2**16)  # LiteRT's sum has 32 bits
    x = d.quantized(t, d.scale(2, 24) / 256**t.dtype.itemsize, "input")[w.batch, *w.spatial, channels]
    options: dict[str, Any] = {"filter": w.filter, "stride": w.stride, "padding": w.padding}
    return d.recipe(op, x, tolerance=sum_tolerance(w.taps), activation=activation, **options)


@measures(Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D, Op.L2_POOL_2D)
def _sizes(recipe: Recipe) -> dict[str, Any]:
    shape = recipe.operands[0].shape
    return {**measured(shape[:-1]), "channels": shape[-1]}

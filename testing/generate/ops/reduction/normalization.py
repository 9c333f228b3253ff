"""Generators for the normalizations."""

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, f32, i8, u8
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator
from oneop.testing.generate.search.values import sum_tolerance


@generator(Op.L2_NORMALIZATION, f32, i8, u8)
def l2_normalization(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t, name="input")[d.shape(most=33_000)]  # more squares could overflow 32 bits
    return d.recipe(op, x, tolerance=sum_tolerance(x.shape[-1]))


@generator(Op.LOCAL_RESPONSE_NORMALIZATION, f32)
def local_response_normalization(d: Draw, op: Op, t: Spec) -> Recipe:
    x = t[d.shape(4, 4, most=130)]
    # LiteRT's reference kernel drops the last channel of a window, unless the window runs past the end.
    radius = x.shape[-1] + d.integer(0, 3)
    return d.recipe(
        op, x, radius=radius, bias=d.scale(0.5, 4), alpha=d.scale(), beta=d.number("beta", 0.5, 0.75, 1.0)
    )

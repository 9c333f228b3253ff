"""Generators for the resizes."""

import numpy as np

from oneop.kernels.ops.pooling.resize import WEIGHT_BITS, fixed_point_positions
from oneop.schema.enums import Op
from oneop.schema.options.builtin import ResizeBilinearOptions
from oneop.schema.spec import Spec, f32, i8, i16, i32, u8
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator

# Whole ratios have paths of their own. Each is a numerator and a denominator.
_FACTORS = {
    "double": [(2, 1)],
    "quadruple": [(4, 1)],
    "multiple": [(1, 1), (3, 1), (3, 1), (5, 1), (8, 1)],
    "fraction": [(1, 2), (1, 2), (1, 3), (1, 4)],
}


@generator((Op.RESIZE_BILINEAR, Op.RESIZE_NEAREST_NEIGHBOR), f32, i8, u8, i16)
def resize(d: Draw, op: Op, t: Spec) -> Recipe:
    kind = d.pick("layer", "any", "any", "any", "double", *_FACTORS)
    up, down = d.choice(*_FACTORS[kind]) if kind in _FACTORS else (0, 1)
    batch = d.size("batch", 3, 300, ones=3, given=d.given_size(0))
    channels = d.size("channels", 21, given=d.given_size(-1))
    old = [d.size(x, 9, 4100, step=down, given=d.given_size(k)) for k, x in enumerate(("height", "width"), 1)]
    new = [
        d.pick(name, length * up // down) if up else d.size(name, 23, 4100)
        for name, length in zip(("new_height", "new_width"), old, strict=True)
    ]
    d.reserve(batch * new[0] * new[1] * channels)
    x = d.quantized(t)[batch, *old, channels]
    corners = d.flag("align_corners")
    centres = not (corners and op == Op.RESIZE_BILINEAR) and d.flag("half_pixel_centers")
    if op == Op.RESIZE_BILINEAR and t.dtype.kind == "i":  # LiteRT reads whatever lies past the image
        options = ResizeBilinearOptions(align_corners=corners, half_pixel_centers=centres)
        for before, after in zip(old, new, strict=True):
            d.require(fixed_point_positions(before, after, options)[-1] >> WEIGHT_BITS < before)
    size, inputs = i32.constant(new), [d.values(x)]
    if d.flag("fed_indices", one_in=4):
        size = i32[2]
        inputs.append(np.array(new, np.int32))
    return d.recipe(op, x, size, inputs=inputs, align_corners=corners, half_pixel_centers=centres)

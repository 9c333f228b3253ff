"""Generators for MediaPipe's pool with indices, and its inverse."""

import math
import struct

import numpy as np

from oneop.kernels.ops.pooling.argmax_pool import POOL, UNPOOL
from oneop.schema.spec import Spec, f32
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator


def _window(d: Draw) -> tuple[int, int]:
    height, width = d.size("filter_height", 3, 5), d.size("filter_width", 3, 5)
    d.require(height * width > 1)  # XNNPACK takes no window of one
    return height, width


def _options(height: int, width: int, padding: str) -> bytes:
    return struct.pack("<10i", 1 if padding == "SAME" else 2, width, height, width, height, *[0] * 5)


@generator(POOL, f32, runtime="xnnpack")
def max_pool_with_argmax(d: Draw, op: str, t: Spec) -> Recipe:
    (height, width), padding = _window(d), d.pick("padding", "SAME", "VALID")
    x = t[d.size("batch", 2, 5), d.size("height", 9, 65), d.size("width", 9, 65), d.size("channels")]
    d.require(padding == "SAME" or (x.shape[1] >= height and x.shape[2] >= width))
    values = np.round(d.values(x)) if d.aims_at_ties else d.values(x)
    return d.recipe(op, x, inputs=[values], tolerance=0, custom_options=_options(height, width, padding))


@generator(UNPOOL, f32, runtime="xnnpack")
def max_unpool(d: Draw, op: str, t: Spec) -> Recipe:
    height, width = _window(d)
    x = t[d.size("batch", 2, 5), d.size("height", 9, 65), d.size("width", 9, 65), d.size("channels")]
    d.reserve(math.prod(x.shape) * height * width)
    indices = d.rng.integers(0, height * width, x.shape, np.int32).view(np.float32)
    return d.recipe(op, x, x, inputs=[d.values(x), indices], custom_options=_options(height, width, "VALID"))

"""The windows of convolutions and pools, as networks have them and at random."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from oneop.schema.values import Shape
from oneop.testing.generate.search.draw import Draw
from oneop.testing.generate.search.features import GROUPS

_AXES = ("planes", "height", "width")
_WORK_PER_TAP = 1000  # a kernel in NumPy takes the window's positions one at a time


@dataclass(frozen=True)
class Window:
    batch: int
    spatial: Shape  # of the input
    filter: Shape
    stride: Shape
    dilation: Shape
    padding: str

    @property
    def taps(self) -> int:
        return math.prod(self.filter)

    @property
    def output(self) -> Shape:
        axes = zip(self.spatial, self.filter, self.stride, self.dilation, strict=True)
        if self.padding == "SAME":
            return tuple((size - 1) // stride + 1 for size, _, stride, _ in axes)
        return tuple((size - 1 - (taps - 1) * gap) // stride + 1 for size, taps, stride, gap in axes)

    def reserve(self, d: Draw, channels: int, depth: int = 1) -> None:
        outputs = self.batch * math.prod(self.output) * channels
        d.reserve(outputs, self.taps * (outputs * max(depth, 4) + _WORK_PER_TAP))


@dataclass(frozen=True)
class _Square:
    """A layer whose two axes are alike."""

    filters: tuple[int, ...]
    strides: tuple[int, ...]  # none: the same as the filter
    dilations: tuple[int, ...] = (1,)


_SQUARES = {
    "pointwise": _Square((1,), (1, 1, 1, 2)),
    "2x2": _Square((2,), (2, 2, 1)),
    "3x3": _Square((3,), (1, 2)),
    "4x4": _Square((4,), (2,)),
    "5x5": _Square((5,), (1, 2)),
    "stem": _Square((3, 3, 5, 7), (2, 2, 4)),
    "patches": _Square((2, 3, 4, 8), ()),
    "dilated": _Square((3,), (1,), (2, 4, 6)),
}


def window(
    d: Draw, layer: str, *, rank: int = 2, dilates: bool = True, longest: int = 300, transposed: bool = False
) -> Window:
    """`layer` is a square one, "1xN", "Nx1", "global" or "any". `longest` bounds a filter's side.

    The window of a `transposed` convolution slides over its output.
    """
    filters, strides, dilations = (GROUPS[name][-rank:] for name in ("filter", "stride", "dilation"))
    axes = _AXES[-rank:]
    padding = d.pick(
        "padding", *(["VALID"] * 5 + ["SAME"] if layer == "global" else ["SAME", "SAME", "VALID"])
    )
    batch = d.size("batch", 3, 300, ones=2 if layer == "any" else 6, given=d.given_size(0))

    def alike(names: tuple[str, ...], *choices: int) -> Shape:
        first = d.pick(names[0], *choices)
        return first, *(d.pick(name, first) for name in names[1:])

    def free(names: tuple[str, ...], usual: int, most: int, fixed: int | None, **how: int) -> Shape:
        return tuple(
            d.pick(x, 1) if k == fixed else d.size(x, usual, most, **how) for k, x in enumerate(names)
        )

    # A library that chooses its path by the filter may take the layer's usual steps for granted.
    has_odd_steps = layer != "any" and d.flag("odd_steps", one_in=5)
    if layer == "global":
        spatial = tuple(d.size(axis, 14, longest, given=d.given_size(k)) for k, axis in enumerate(axes, 1))
        sizes = tuple(d.pick(name, size) for name, size in zip(filters, spatial, strict=True))
        if has_odd_steps:
            return Window(batch, spatial, sizes, free(strides, 4, 9, None), (1,) * rank, padding)
        steps = sizes if d.boolean() else alike(strides, 1, 2)
        return Window(batch, spatial, sizes, steps, (1,) * rank, padding)
    flat = {"1xN": 0, "Nx1": 1}.get(layer)  # the axis that a one-dimensional layer does not use
    if square := _SQUARES.get(layer):
        sizes = alike(filters, *square.filters)
    else:
        sizes = (
            free(filters, 10 // rank, 33, None) if flat is None else free(filters, 10, longest, flat, least=2)
        )
    if square and not has_odd_steps:
        steps = alike(strides, *(square.strides or sizes[:1]))
        gaps = alike(dilations, *square.dilations) if dilates else (1,) * rank
    else:
        unused = None if has_odd_steps else flat
        steps = free(strides, 3 if layer == "any" else 4, 9, unused, ones=2)
        gaps = free(dilations, 3, 17, unused, ones=4 if flat is None else 8) if dilates else (1,) * rank
    usual = 24 // rank if flat is None else 35
    lengths = []
    for k, axis in enumerate(axes):
        least = (sizes[k] - 1) * gaps[k] + 1 if padding == "VALID" else 1
        is_flat = k == flat and not d.flag("many_lines", one_in=2 if has_odd_steps else 5)
        given = d.given_size(k + 1)
        if given and transposed:
            given = (given - 1) * steps[k] + (
                least if padding == "VALID" else d.choice(steps[k], steps[k], 1)
            )
        if is_flat and not given:
            lengths.append(d.pick(axis, 1))
        else:
            lengths.append(d.size(axis, 5 if k == flat else usual, least=least, given=given))
    return Window(batch, tuple(lengths), sizes, steps, gaps, padding)


def measured(batch_and_spatial: Shape, filter: Shape = ()) -> Mapping[str, Any]:
    """The features of a user's layer that its options do not give."""
    batch, *spatial = batch_and_spatial
    sizes = zip(GROUPS["filter"][3 - len(filter) :], filter, strict=True)
    return {
        "layer": "any",
        "batch": batch,
        **dict(zip(_AXES[-len(spatial) :], spatial, strict=True)),
        **dict(sizes),
    }

"""Generators for the operators that read or write a regular part of a tensor."""

from typing import Any

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, boolean, f16, i32, i64, string, u32
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator

from .operands import COMMON_TYPES, either_end, indices, integers, mixed


@generator(Op.SLICE, *COMMON_TYPES, u32, f16, boolean, string)
def slice_(d: Draw, op: Op, t: Spec) -> Recipe:
    x, width = d.quantized(t)[d.shape()], d.pick("begin", i32, i64)
    starts = [d.choice(0, d.integer(0, size - 1)) for size in x.shape]
    sizes = [
        d.choice(size - start, -1, d.integer(1, size - start))
        for size, start in zip(x.shape, starts, strict=True)
    ]
    return mixed(d, op, x, integers(starts, width), integers(sizes, width))


@generator(Op.STRIDED_SLICE, *COMMON_TYPES, u32, f16, boolean, string)
def strided_slice(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t)[d.shape()]
    names = "begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"
    masks: dict[str, Any] = dict.fromkeys(names, 0)
    entries: list[tuple[int, int, int]] = []
    sizes = list(x.shape)
    while sizes and not (entries and not masks["ellipsis_mask"] and d.integer(0, 7) == 7):
        bit, kind = 1 << len(entries), d.choice("range", "range", "range", "index", "new", "ellipsis")
        if kind == "new" and len(entries) < 3 and not masks["ellipsis_mask"]:
            masks["new_axis_mask"] |= bit
            entries.append((0, 0, 1))
        elif kind == "ellipsis" and not masks["ellipsis_mask"]:
            masks["ellipsis_mask"] = bit
            entries.append((0, 0, 1))
            del sizes[: d.integer(1, len(sizes))]
        elif kind == "index":
            masks["shrink_axis_mask"] |= bit
            size = sizes.pop(0)
            entries.append((d.integer(-size, size - 1), 0, 1))
        else:
            masks["begin_mask"] |= bit * d.boolean()
            masks["end_mask"] |= bit * d.boolean()
            entries.append(_bounds(d, sizes.pop(0)))
    return mixed(d, op, x, *map(integers, zip(*entries, strict=True)), **masks)


def _bounds(d: Draw, size: int) -> tuple[int, int, int]:
    """A begin, an end and a stride that select something; either bound may be negative or too far out."""
    first = d.choice(0, d.integer(0, size - 1))
    last, step = d.choice(size - 1, d.integer(first, size - 1)), d.choice(1, 1, 2, 3, 5)
    if d.boolean():
        return either_end(d, first, size), last + d.integer(1, 3), step
    return either_end(d, last, size), first - size - d.integer(1, 3), -step


@generator(Op.REVERSE_V2, *COMMON_TYPES, f16, boolean)
def reverse(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t)[d.shape()]
    rank = len(x.shape)
    first = d.integer(0, rank - 1)
    axes = range(first, d.integer(first, rank - 1) + 1)  # LiteRT takes only neighbours
    return mixed(d, op, x, integers([either_end(d, axis, rank) for axis in axes]))


@generator(Op.DYNAMIC_UPDATE_SLICE, *COMMON_TYPES, f16, boolean)
def dynamic_update_slice(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t)[d.shape()]
    update = x[[d.integer(1, size) for size in x.shape]]
    return mixed(d, op, x, update, indices(d, [d.integer(-2, size + 1) for size in x.shape], "start_indices"))

"""Copies between two layouts whose contiguous axes differ, through tiles that are transposed in registers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory, Pointer, Work, tiles
from oneop.kernels.jit.codegen.shuffles import transposed
from oneop.kernels.jit.codegen.sizes import Size
from oneop.kernels.jit.codegen.values import Index, concatenate, minimum
from oneop.kernels.jit.runtime.program import Native
from oneop.schema.values import ceil_div

_FEW = 7  # rows or columns, such as an image's colours, that one shuffle interleaves


class Walk(NamedTuple):
    """An axis, with its strides."""

    size: int
    source: int
    out: int


def transposing_copy(axes: Sequence[Walk], source: Memory, out: Memory) -> Native | None:
    """None if no tile fits. The output runs along the last axis, its columns, and the source along rows."""
    *outer, columns = axes
    rows = next((axis for axis in outer if axis.source == 1), None)
    if rows is None or columns.source <= 1 or columns.out != 1:
        return None
    outer.remove(rows)
    least = max(16 // out.dtype.itemsize, 8)
    most = max(least, isa().lanes if out.dtype.itemsize == 4 else 0)
    height, width = (most if axis.size >= most else least for axis in (rows, columns))
    if columns.size == rows.out <= _FEW:
        width = columns.size
    elif rows.size == columns.source <= _FEW:
        height = rows.size
    else:
        height = width = min(height, width)
    if rows.size < height or columns.size < width or max(height, width) <= _FEW:
        return None
    cost = math.prod(axis.size for axis in axes) * out.dtype.itemsize / 8
    items = math.prod(axis.size for axis in outer) * ceil_div(rows.size, height)
    walks = [Walk(*map(Size, axis)) for axis in (*(outer or [Walk(1, 0, 0)]), rows, columns)]
    return Native(_transpose, walks, height, width, source, out, items=items, cost=cost)


def _transpose(
    work: Work, axes: Sequence[Walk], height: int, width: int, source: Memory, out: Memory
) -> None:
    *outer, rows, columns = axes
    for *indices, band in work.items(*(axis.size for axis in outer), (rows.size + height - 1) // height):
        top = minimum(band * height, rows.size - height)
        start, into = source + top, out + top * rows.out
        for index, axis in zip(indices, outer, strict=True):
            start, into = start + index * axis.source, into + index * axis.out
        for left in tiles(columns.size, width):
            _move_tile(start + left * columns.source, columns.source, into + left, rows.out, height, width)


def _move_tile(source: Pointer, step: Index, out: Pointer, pitch: Index, height: int, width: int) -> None:
    if height < width:
        tile = source.load(height * width)
        for k in range(height):
            (out + k * pitch).store(tile.pick(range(k, tile.lanes, height)))
        return
    columns = [(source + k * step).load(height) for k in range(width)]
    if width < height:
        out.store(concatenate(columns).pick(k % width * height + k // width for k in range(height * width)))
        return
    for k, row in enumerate(transposed(columns)):
        (out + k * pitch).store(row)

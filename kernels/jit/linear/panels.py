"""Packed weights: a panel holds one vector of channels, step after step along the sum.

A tile reads as many panels side by side as it has vectors. So the layout depends on neither the tile nor
the number of rows, and one copy of a constant serves every signature and every size.
"""

import math

from oneop.kernels.jit.codegen.language import Memory, Pointer, Variable
from oneop.kernels.jit.codegen.values import F32, DType, Index, select, unify
from oneop.kernels.jit.numerics.dynamic_range import TermScales
from oneop.kernels.machine.scratch import private
from oneop.kernels.numerics.dynamic_range import signed
from oneop.kernels.steps import Copy
from oneop.schema.records import dataclass
from oneop.schema.values import Array, ceil_div

CACHE_LINE = 64
STREAMS = 4  # the panels that a lone row reads side by side
_STREAM_AHEAD = 4096  # the bytes that are on their way, in all of a tile's panels together
_STREAMED_BYTES, _REUSED_BYTES = 512 << 10, 128 << 10  # smaller weights stay in the cache


@dataclass(frozen=True)
class Panels:
    """Weights as `[images, groups, panels, runs, steps, lanes, per_step]`, and where their sums start."""

    weights: Memory
    bias: Memory | None = None
    zero_point: int = 0  # still to be taken from the weights
    term_scales: TermScales | None = None

    @property
    def size(self) -> int:
        """Of one panel."""
        return math.prod(self.weights.shape[3:])

    @property
    def line(self) -> int:
        """The weights in one step of one panel."""
        return math.prod(self.weights.shape[5:])


@dataclass(frozen=True)
class Packing:
    groups: int
    runs: int  # contiguous runs of inputs in the window
    lanes: int
    per_step: int
    dtype: DType
    fill: int = 0  # for the places that no weight takes


def plan_packing(weights: Array, packing: Packing) -> tuple[Array, list[Copy]]:
    """Panels for `[images, channels, ...]` weights, and the copies that fill them."""
    images, channels = len(weights), weights.shape[1] // packing.groups
    source = weights.reshape(images, packing.groups, channels, packing.runs, -1)
    run, lanes, per_step = source.shape[-1], packing.lanes, packing.per_step
    shape = images, packing.groups, ceil_div(channels, lanes), packing.runs, ceil_div(run, per_step)
    packed = target = private((*shape, lanes, per_step), packing.dtype, packing.fill or None)
    if run % per_step == 0 and source.dtype == packed.dtype and source.strides[-1] == source.itemsize:
        word = f"u{per_step * source.itemsize}"  # moving whole steps is several times faster
        source, target, run, per_step = source.view(word), packed.view(word), run // per_step, 1
    copies = []
    for channel_range, panel_range, width in _whole_and_rest(channels, lanes):
        for depth, step_range, count in _whole_and_rest(run, per_step):
            into = target[:, :, panel_range, :, step_range, :width, :count].transpose(0, 1, 2, 5, 3, 4, 6)
            copies.append(Copy(source[:, :, channel_range, :, depth].reshape(into.shape), into))
    return packed, copies


def pack(weights: Array, packing: Packing, zero_point: int = 0) -> Array:
    """Packs constant weights now, less the zero point."""
    packed, copies = plan_packing(weights, packing)
    for copy in copies:
        copy()
    if zero_point:
        packed -= zero_point
    return packed


def as_floats(codes: Array) -> Array:
    """Constant weights for a sum that is taken in float32."""
    return private(codes.shape, F32, signed(codes))


def _whole_and_rest(count: int, size: int) -> list[tuple[slice, slice, int]]:
    """Cuts `count` into whole blocks and a remainder. Each part is (elements, blocks, block size)."""
    whole, rest = divmod(count, size)
    parts = [(slice(whole * size), slice(whole), size), (slice(whole * size, None), slice(whole, None), rest)]
    return [part for part, present in zip(parts, (whole, rest), strict=True) if present]


class Prefetcher:
    """Fetches weights before the tiles need them. `reuses` tiles read the `vectors` panels from `first` on.

    A single tile streams its panels from memory, and fetches a fixed distance ahead in each. Otherwise each
    tile fetches a share of the panels that come next.
    """

    def __init__(self, panels: Panels, first: Pointer, vectors: int, reuses: int) -> None:
        self._first, self._size, self._vectors, self._reuses = first, panels.size, vectors, reuses
        itemsize = first.dtype.itemsize
        self._step, self._line = panels.line, CACHE_LINE // itemsize
        self._ahead = min(_STREAM_AHEAD // vectors // CACHE_LINE * self._line, panels.size)
        count = math.prod(panels.weights.shape) * itemsize
        self._is_on = count > (_STREAMED_BYTES if reuses == 1 else _REUSED_BYTES)
        self._next = Variable(vectors * panels.size)

    @property
    def unroll(self) -> int:
        """The steps in which a streamed panel advances by a cache line."""
        return self._line // self._step if self._is_on and self._reuses == 1 else 1

    def fetch(self, position: Index, steps: int) -> None:
        """Call it as the tile starts on `steps` steps at this position in its panels."""
        if self._is_on and self._reuses == 1:
            (ahead,) = unify(position + self._ahead)
            start = self._first + select(ahead < self._size, ahead, ahead + (self._vectors - 1) * self._size)
            for vector in range(self._vectors):
                for offset in range(0, steps * self._step, self._line):
                    (start + (vector * self._size + offset)).prefetch()
        elif self._is_on:
            share = ceil_div(steps * self._step * self._vectors, self._reuses)
            for offset in range(0, share, self._line):
                (self._first + self._next.get() + offset).prefetch()
            self._next.set(self._next.get() + share)

"""Sliding windows over the spatial axes of `[batch, *spatial, channels]`, for convolutions and pools."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple, Self

from numpy.lib.stride_tricks import as_strided

from oneop.kernels.operand import KernelError
from oneop.kernels.plan import Parameters
from oneop.schema.enums import Padding
from oneop.schema.process.forks import cached_property
from oneop.schema.records import dataclass
from oneop.schema.validate import MAX_DIMENSION
from oneop.schema.values import Array, Shape, ceil_div

_AXIS_NAMES = (
    ("d", "depth", "front", "back"),
    ("h", "height", "top", "bottom"),
    ("w", "width", "left", "right"),
)


class Axis(NamedTuple):
    """Output `o` reads the inputs `o * stride + tap * dilation - before`, for each tap below `size`."""

    input: int
    output: int
    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0

    @property
    def span(self) -> int:
        """How many positions all windows cover together, padding included."""
        return (self.output - 1) * self.stride + (self.size - 1) * self.dilation + 1 if self.output else 0

    @property
    def after(self) -> int:
        return max(self.span - self.before - self.input, 0)

    def taps(self) -> Iterator[tuple[int, slice, slice]]:
        """Each tap that meets real input: its index, the inputs that it reads and the outputs they go to."""
        lowest = ceil_div(self.before - (self.output - 1) * self.stride, self.dilation)
        highest = (self.input - 1 + self.before) // self.dilation
        for tap in range(max(lowest, 0), min(highest + 1, self.size)):
            offset = tap * self.dilation - self.before
            first = max(ceil_div(-offset, self.stride), 0)
            last = min((self.input - 1 - offset) // self.stride, self.output - 1)
            if first <= last:
                read = slice(first * self.stride + offset, last * self.stride + offset + 1, self.stride)
                yield tap, read, slice(first, last + 1)


@dataclass(frozen=True)
class Window:
    axes: tuple[Axis, ...]

    @classmethod
    def over(
        cls,
        spatial: Sequence[int],
        sizes: Sequence[int],
        strides: Sequence[int],
        padding: Padding,
        dilations: Sequence[int] | None = None,
    ) -> Self:
        dilations = dilations or [1] * len(spatial)
        for name, values in (("filter sizes", sizes), ("strides", strides), ("dilations", dilations)):
            if min(values) <= 0:
                raise KernelError(f"{name} must be positive; got {list(values)}")
        if padding not in (Padding.SAME, Padding.VALID):
            raise KernelError(f"padding must be SAME or VALID; got {padding}")
        axes = []
        for length, size, stride, dilation in zip(spatial, sizes, strides, dilations, strict=True):
            reach = (size - 1) * dilation + 1
            if reach > MAX_DIMENSION:
                raise KernelError(f"a filter of {size} with dilation {dilation} reaches past {MAX_DIMENSION}")
            room = length + stride - (1 if padding == Padding.SAME else reach)
            if room <= -stride:
                raise KernelError(f"a VALID window of {reach} does not fit an input of {length}")
            output = max(room, 0) // stride
            before = max((output - 1) * stride + reach - length, 0) // 2
            axes.append(
                Axis(input=length, output=output, size=size, stride=stride, dilation=dilation, before=before)
            )
        return cls(tuple(axes))

    @classmethod
    def of(cls, options: Any, spatial: Sequence[int], sizes: Sequence[int]) -> Self:
        """With the padding, strides and any dilations of an operator's options."""
        names = "dhw"[-len(spatial) :]
        strides = [getattr(options, f"stride_{name}") for name in names]
        dilations = [getattr(options, f"dilation_{name}_factor", 1) for name in names]
        return cls.over(spatial, sizes, strides, options.padding, dilations)

    @cached_property
    def output(self) -> Shape:
        return tuple(axis.output for axis in self.axes)

    @property
    def sizes(self) -> Shape:
        return tuple(axis.size for axis in self.axes)

    @cached_property
    def padded(self) -> Shape:
        return tuple(axis.before + axis.input + axis.after for axis in self.axes)

    @cached_property
    def is_padded(self) -> bool:
        return any(axis.before or axis.after for axis in self.axes)

    @property
    def is_mostly_padding(self) -> bool:
        """Whether a padded copy would dwarf the input, as with a huge dilation. `taps` needs none."""
        return math.prod(self.padded) > 16 * math.prod(axis.input for axis in self.axes)

    def parameters(self) -> Parameters:
        found: Parameters = {}
        for axis, (letter, extent, before, after) in zip(self.axes[::-1], _AXIS_NAMES[::-1], strict=False):
            found |= {f"filter_{extent}": axis.size, f"stride_{letter}": axis.stride}
            found[f"dilation_{letter}_factor"] = axis.dilation
            found |= {f"pad_{before}": axis.before, f"pad_{after}": axis.after}
        return found

    def taps(self, backwards: bool = False) -> Iterator[tuple[Shape, tuple[slice, ...], tuple[slice, ...]]]:
        """`Axis.taps` over all axes, with slices that index whole tensors. It needs no padded copy."""
        for combination in product(*(sorted(axis.taps(), reverse=backwards) for axis in self.axes)):
            tap, reads, writes = zip(*combination, strict=True)
            yield tap, (slice(None), *reads), (slice(None), *writes)

    def interior(self, padded: Array) -> Array:
        """The part of a padded copy that holds the input."""
        return padded[:, *(slice(axis.before, axis.before + axis.input) for axis in self.axes)]

    def borders(self, padded: Array) -> Iterator[Array]:
        """The parts of a padded copy that hold the padding."""
        for position, axis in enumerate(self.axes, 1):
            for part in (slice(axis.before), slice(axis.before + axis.input, None)):
                if (border := padded[*[slice(None)] * position, part]).size:
                    yield border

    def patches(self, padded: Array) -> Array:
        """A view of a padded copy, shaped `[batch, *output, *sizes, channels]`."""
        assert padded.shape[1:-1] == self.padded
        batch, *spatial, channel = padded.strides
        # A stride or dilation that is never taken may be too large for NumPy.
        pairs = list(zip(spatial, self.axes, strict=True))
        moves = [step * axis.stride if axis.output > 1 else 0 for step, axis in pairs]
        taps = [step * axis.dilation if axis.size > 1 else 0 for step, axis in pairs]
        shape = (len(padded), *self.output, *self.sizes, padded.shape[-1])
        return as_strided(padded, shape, (batch, *moves, *taps, channel))

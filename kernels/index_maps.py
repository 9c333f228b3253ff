"""What a layout operator does, as data: which element of an input each element of an output is."""

from collections.abc import Sequence
from typing import NamedTuple

from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape

from .views import View, dense_strides


class Box(NamedTuple):
    """The elements of a tensor whose indices lie in a range along each axis."""

    shape: Shape  # of the tensor
    ranges: tuple[range, ...]  # which run forwards

    @property
    def view(self) -> View:
        pairs = list(zip(self.ranges, dense_strides(self.shape), strict=True))
        offset = sum(indices.start * stride for indices, stride in pairs)
        return View.of([*map(len, self.ranges)], [indices.step * stride for indices, stride in pairs], offset)

    def borders(self) -> list["Box"]:
        """Boxes that cover the rest of the tensor once. The ranges must have the step 1."""
        whole = [*map(range, self.shape)]
        return [
            Box(self.shape, (*self.ranges[:axis], side, *whole[axis + 1 :]))
            for axis, inside in enumerate(self.ranges)
            for side in (range(inside.start), range(inside.stop, self.shape[axis]))
            if side
        ]


@dataclass(frozen=True)
class Rearranged:
    """Each output is a view of the data operand."""

    outputs: Sequence[View]


@dataclass(frozen=True)
class Joined:
    """Each input is a view of the output."""

    inputs: Sequence[View]


@dataclass(frozen=True)
class Padded:
    """The data operand is a box in the output, whose other elements are `fill`."""

    inside: Box
    fill: Array  # a scalar


IndexMap = Rearranged | Joined | Padded

"""What a builder knows about a tensor's shape."""

from collections.abc import Sequence
from typing import Self

from oneop.schema.records import dataclass
from oneop.schema.spec import FREE, Spec
from oneop.schema.values import Shape


@dataclass(frozen=True)
class Extent:
    shape: Shape  # as the file stores it: with the graph's free dimensions at 1
    signature: Shape  # FREE where it depends on them
    least: Shape  # the smallest that each dimension gets

    @classmethod
    def fixed(cls, shape: Shape) -> Self:
        return cls(shape, shape, shape)

    @classmethod
    def free(cls, rank: int) -> Self:
        return cls((1,) * rank, (FREE,) * rank, (1,) * rank)

    @classmethod
    def of(cls, spec: Spec) -> Self | None:
        return None if spec.signature is None else cls(spec.shape, spec.signature, spec.shape)

    @property
    def free_axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.signature) if size == FREE]


def union(extents: Sequence[Extent | None]) -> Extent | None:
    """The extent of a tensor that may be any of these; None if even its rank is not certain."""
    known = [extent for extent in extents if extent]
    if len(known) < len(extents) or len({len(extent.shape) for extent in known}) != 1:
        return None
    columns = zip(*(extent.signature for extent in known), strict=True)
    signature = tuple(sizes[0] if len(set(sizes)) == 1 else FREE for sizes in columns)
    least = tuple(map(min, zip(*(extent.least for extent in known), strict=True)))
    return Extent(known[0].shape, signature, least)

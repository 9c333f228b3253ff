"""Compresses and expands sparse constants.

The stored values are the leaves of a tree with one level for each traversed dimension. A dense
level gives every parent the same children; a CSR level lists each parent's own.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from .codec import Bytes
from .enums import DimensionType, TensorType
from .errors import ModelError, UsageError
from .records import dataclass
from .tables import DimensionMetadata, Int32Vector, SparsityParameters
from .values import DTYPES, PACKED_BITS, Array, Shape, decode, frozen, stored_size


@dataclass(frozen=True)
class SparseLayout:
    block: Shape  # a size for each axis
    compressed: frozenset[int]  # the axes with a CSR level
    order: Shape

    @classmethod
    def of(
        cls, shape: Shape, block: Sequence[int] | None, compressed: Sequence[int], order: Sequence[int] | None
    ) -> Self:
        rank = len(shape)
        sizes = (1,) * rank if block is None else _integers(block, "block")
        if len(sizes) != rank or any(
            size < 1 or whole % size for whole, size in zip(shape, sizes, strict=True)
        ):
            raise UsageError(f"a block has a size that divides each axis of {list(shape)}; got {list(sizes)}")
        axes = _integers(compressed, "compressed")
        if not all(-rank <= axis < rank for axis in axes):
            raise UsageError(f"the compressed axes {list(axes)} are not all axes of {list(shape)}")
        traversal = tuple(range(rank)) if order is None else _integers(order, "order")
        if sorted(traversal) != list(range(rank)):
            raise UsageError(f"order names each axis of {list(shape)} once; got {list(traversal)}")
        return cls(sizes, frozenset(axis % rank for axis in axes), traversal)

    @classmethod
    def stored(cls, shape: Shape, sparsity: SparsityParameters) -> Self:
        """The layout of a constant in a file."""
        sizes, rank = _blocked_dimensions(shape, sparsity)[0], len(shape)
        levels = zip(sparsity.traversal_order, sparsity.dim_metadata, strict=True)
        listed = {axis: level.format == DimensionType.SPARSE_CSR for axis, level in levels if axis < rank}
        block = tuple(whole // max(size, 1) or 1 for whole, size in zip(shape, sizes, strict=False))
        return cls(block, frozenset(axis for axis in listed if listed[axis]), tuple(listed))


def _integers(values: Sequence[int], name: str) -> Shape:
    if np.ndim(values) != 1 or not all(isinstance(value, int | np.integer) for value in values):
        raise UsageError(f"{name} is a list of whole numbers; got {values!r:.80}")
    return tuple(map(int, values))


def sparsify(dense: Array, layout: SparseLayout) -> tuple[Array, SparsityParameters]:
    """The values to store, and the table that places them."""
    layout = SparseLayout.of(dense.shape, layout.block, list(layout.compressed), layout.order)
    blocked = [axis for axis, size in enumerate(layout.block) if size > 1]
    # Each axis becomes two: which block, and where in the block.
    pairs = [(whole // size, size) for whole, size in zip(dense.shape, layout.block, strict=True)]
    split = dense.reshape([size for pair in pairs for size in pair])
    tree = split.transpose([2 * axis for axis in layout.order] + list(range(1, split.ndim, 2)))
    nodes, levels = tree[np.newaxis], []
    for axis in layout.order:
        parents, size, *below = nodes.shape
        if axis in layout.compressed:
            kept = (nodes != 0).any(axis=tuple(range(2, nodes.ndim)))
            segments = Int32Vector([0, *np.cumsum(kept.sum(axis=1)).tolist()])
            indices = Int32Vector(np.nonzero(kept)[1].tolist())
            levels.append(DimensionMetadata(DimensionType.SPARSE_CSR, 0, segments, indices))
            nodes = nodes[kept]
        else:
            levels.append(DimensionMetadata(DimensionType.DENSE, size))
            nodes = nodes.reshape(parents * size, *below)
    levels += [DimensionMetadata(DimensionType.DENSE, layout.block[axis]) for axis in blocked]
    order = [*layout.order, *range(dense.ndim, dense.ndim + len(blocked))]
    return nodes.ravel(), SparsityParameters(order, blocked, levels)


def densify(data: Bytes, type: TensorType, shape: Shape, sparsity: SparsityParameters) -> Array:
    order, levels = sparsity.traversal_order, sparsity.dim_metadata
    sizes, strides = _blocked_dimensions(shape, sparsity)
    if 0 in shape:
        return frozen(np.zeros(shape, DTYPES[type]))
    # Every node has a stored value below it, or a segment that says that it has none.
    segments = [len(level.array_segments.values) for level in levels if level.array_segments]
    most = min(math.prod(shape), max([8 * len(data) // PACKED_BITS.get(type, 8), *segments]))
    positions = np.zeros(1, np.int64)
    for dimension, level in zip(order, levels, strict=True):
        if level.format == DimensionType.DENSE and len(positions) * sizes[dimension] > most:
            raise ModelError(
                f"its sparse indices name more values than its {len(data)} bytes or its shape hold"
            )
        counts, children = _children(level, len(positions), sizes[dimension])
        positions = np.repeat(positions, counts.astype(np.intp)) + children * strides[dimension]
        if len(positions) > math.prod(shape):
            raise ModelError(f"its sparse indices name more values than {list(shape)} holds")
    if DTYPES[type].hasobject or len(data) < stored_size(type, len(positions)):
        raise ModelError(f"its sparse indices name {len(positions)} {type} values; it has {len(data)} bytes")
    dense = np.zeros(math.prod(shape), DTYPES[type])
    dense[positions] = decode(data, type, positions.shape)
    return frozen(dense.reshape(shape))


def _blocked_dimensions(shape: Shape, sparsity: SparsityParameters) -> tuple[list[int], list[int]]:
    """The size and dense stride of each dimension, block dimensions last."""
    order, blocked = sparsity.traversal_order, sparsity.block_map
    count = len(shape) + len(blocked)
    if sorted(order) != list(range(count)) or len(sparsity.dim_metadata) != count:
        raise ModelError(f"its traversal order {order} does not fit shape {list(shape)} and blocks {blocked}")
    sizes, strides = list(shape), [math.prod(shape[i + 1 :]) for i in range(len(shape))]
    for dimension, axis in enumerate(blocked, len(shape)):
        block = sparsity.dim_metadata[order.index(dimension)].dense_size
        if not 0 <= axis < len(shape) or block < 1 or sizes[axis] % block:
            raise ModelError(f"blocks of {block} along axis {axis} do not divide {list(shape)}")
        sizes.append(block)
        strides.append(strides[axis])
        sizes[axis] //= block
        strides[axis] *= block
    return sizes, strides


def _children(level: DimensionMetadata, parents: int, size: int) -> tuple[Array, Array]:
    """How many children each parent has, and all their indices."""
    if level.format == DimensionType.DENSE:
        return np.full(parents, size), np.tile(np.arange(size), parents)
    segments = np.array(level.array_segments.values if level.array_segments else [], np.int64)
    indices = np.array(level.array_indices.values if level.array_indices else [], np.int64)
    counts = np.diff(segments[: parents + 1])
    if len(segments) <= parents or segments[0] < 0 or (counts < 0).any() or segments[parents] > len(indices):
        raise ModelError(f"its sparse segments do not split {len(indices)} indices into {parents} rows")
    used = indices[segments[0] : segments[parents]]
    if ((used < 0) | (used >= size)).any():
        raise ModelError(f"a sparse index is outside 0..{size - 1}")
    return counts, used

"""A matrix product that adds its terms in index order, as LiteRT's reference kernels do.

BLAS reorders sums and fuses multiplies with adds, and so does `einsum` on some CPUs. Here NumPy multiplies
a slice of the depth for a tile of outputs, and then adds the products up along the outermost axis. That
is a plain loop: NumPy sums pairwise only along the innermost one.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from oneop.kernels.machine.scratch import temporaries
from oneop.schema.values import Array, Shape

_TILE = 4096  # outputs
_PRODUCTS = 1 << 16  # that are held at once, so that they stay in the cache


def reserve_products(sums: Array, depth: int) -> None:
    """Counts the memory that `add_matmul` will take. Call it while binding."""
    temporaries(min(sums.size * depth, _PRODUCTS) * sums.itemsize)


def add_matmul(a: Array, b: Array, sums: Array, scales: Sequence[Array] = ()) -> None:
    """`sums += a @ b`, rounding after every multiply and every add.

    Each product is first multiplied by each of `scales`, which broadcast against `sums`.
    """
    if not sums.size:
        return
    # Dropping batch axes of size 1 leaves room for a depth axis within NumPy's 64.
    batch = tuple(size for size in sums.shape[:-2] if size != 1)
    shape, depth = (*batch, *sums.shape[-2:]), a.shape[-1]
    a, b = (np.broadcast_to(x, sums.shape[:-2] + x.shape[-2:]).reshape(batch + x.shape[-2:]) for x in (a, b))
    scales = [np.broadcast_to(scale, sums.shape).reshape(shape) for scale in scales]
    sums = sums.reshape(shape)
    left = np.broadcast_to(np.moveaxis(a, -1, 0)[..., None], (depth, *shape))
    right = np.broadcast_to(np.moveaxis(b, -2, 0)[..., None, :], (depth, *shape))
    buffer = np.empty(min(left.size, _PRODUCTS), sums.dtype)
    for tile in tiles(shape, _TILE):
        tile_scales = [scale[tile] for scale in scales]
        _add_tile(left[:, *tile], right[:, *tile], sums[tile], tile_scales, buffer)


def _add_tile(left: Array, right: Array, sums: Array, scales: Sequence[Array], buffer: Array) -> None:
    step = _PRODUCTS // sums.size
    for start in range(0, len(left), step):
        factors = left[start : start + step]
        products = buffer[: factors.size].reshape(factors.shape)
        np.multiply(factors, right[start : start + step], products)
        for scale in scales:
            products *= scale
        products[0] += sums
        if sums.size == 1:  # the depth is then the innermost axis too
            sums[...] = np.add.accumulate(products)[-1]
        else:
            np.add.reduce(products, axis=0, out=sums)


def tiles(shape: Shape, most: int) -> Iterator[tuple[int | slice, ...]]:
    """Indices that cut an array into contiguous parts of at most this many elements, the largest first."""
    axis = next(k for k in range(len(shape)) if math.prod(shape[k + 1 :]) <= most)
    count = most // math.prod(shape[axis + 1 :])
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], count):
            yield (*outer, slice(start, start + count))

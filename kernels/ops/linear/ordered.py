"""A matrix product that adds its terms in index order, as LiteRT's reference kernels do.

BLAS reorders sums and fuses multiplies with adds. `einsum` keeps the order as long as its inner loop runs
along a row of the output, but fuses on some CPUs. So the general way is to multiply a slice of the depth for
a tile of outputs, and add the products up along the outermost axis. That is a plain loop: NumPy sums
pairwise only along the innermost one.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

import numpy as np

from oneop.kernels.machine.scratch import temporaries
from oneop.schema.values import Array, Shape

_TILE = 4096  # outputs
_PRODUCTS = 1 << 16  # that are held at once, so that they stay in the cache
_LONG_ROW = 128  # of outputs, beside which the start of a loop costs little
_MIN_PRODUCTS = 1024  # in each matrix of a batch, to be worth a call


def reserve_products(sums: Array, depth: int) -> None:
    """Counts the memory that an ordered product will take. Call it while binding."""
    copies = min(sums.size // max(sums.shape[-1], 1), _LONG_ROW) * (depth + sums.shape[-1])
    temporaries((min(sums.size * depth, 2 * _PRODUCTS) + copies) * sums.itemsize)


def matmul_in_order(a: Array, b: Array, out: Array) -> None:
    """`a @ b`, rounding after every multiply and every add."""
    (rows, columns), depth, batch = out.shape[-2:], a.shape[-1], out.shape[:-2]
    is_small = rows * columns * depth < (_MIN_PRODUCTS if out.size > rows * columns else 1)
    if is_small or columns == 1 or out.dtype != np.float32 or _einsum_fuses():
        out.fill(0)
        add_matmul(a, b, out)
        return
    a, b = (x if x.shape[:-2] == batch else np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
    height = max(_PRODUCTS // max(depth, columns), _LONG_ROW)
    for index in product(*map(range, batch)):
        for top in range(0, rows, height):
            left, into = a[index][top : top + height], out[index][top : top + height]
            if columns < min(len(left), _LONG_ROW):
                into[...] = _by_rows(b[index].T, left.T).T
            else:
                into[...] = _by_rows(left, b[index])


def _by_rows(a: Array, b: Array) -> Array:
    """`b` has several columns, and lies row by row. That keeps the sum out of the inner loop."""
    return np.asarray(np.einsum("ik,kj->ij", np.ascontiguousarray(a), np.ascontiguousarray(b)))


@cache
def _einsum_fuses() -> bool:
    """The second product rounds to the first one's negative. Rows of 37 have whole vectors and a rest."""
    x = np.float32(1 + 2**-13)
    return bool(_by_rows(np.array([[-x * x, x]]), np.array([[1] * 37, [x] * 37], np.float32)).any())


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
    for outer in product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], count):
            yield (*outer, slice(start, start + count))

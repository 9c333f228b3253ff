"""Fills the accumulators of convolutions, over any number of spatial axes: by im2col, or tap by tap."""

import math
from functools import partial

import numpy as np

from oneop.kernels.machine.scratch import is_constant, scratch, temporaries
from oneop.kernels.ops.window import Window
from oneop.kernels.steps import Copy, Step, Steps
from oneop.schema.values import Array

from .gemm import GemmOperands
from .ordered import add_matmul, matmul_in_order, reserve_products, tiles

_CACHED_VALUES = 1 << 17  # enough to keep BLAS busy, and few enough to stay in the cache


def convolve(window: Window, groups: int, operands: GemmOperands) -> Steps:
    """The weights are `[channels, *sizes, input channels / groups]`. Patches become rows of a matrix."""
    sums = operands.sums
    if operands.in_order and (window.is_mostly_padding or not _may_pad(window, operands.weights)):
        return _convolve_in_order(window, groups, operands)
    if window.is_mostly_padding:
        return _convolve_by_taps(window, groups, operands)
    if operands.in_order:
        matrices, packing = operands.packed_weights(lambda w: w.reshape(groups, len(w) // groups, -1).mT)
        reserve_products(sums, matrices.shape[1])
    else:
        weights, packing = operands.packed_weights()
        matrices = weights.reshape(groups, len(weights) // groups, -1).mT
    multiply = matmul_in_order if operands.in_order else np.matmul
    padded, loading = _padded(window, operands)
    patches = window.patches(padded)
    patches = np.moveaxis(patches.reshape(*patches.shape[:-1], groups, -1), -2, 0)
    steps = [*packing, *loading]
    gathered = None
    for band in tiles(sums.shape[:-1], max(_CACHED_VALUES // (groups * matrices.shape[1]), 64)):
        rows = patches[:, *band]
        if not rows.flags.c_contiguous:
            gathered = scratch((rows.size,), sums.dtype) if gathered is None else gathered
            contiguous = gathered[: rows.size].reshape(rows.shape)
            steps.append(Copy(rows, contiguous))
            rows = contiguous
        into = sums[band].reshape(-1, groups, matrices.shape[2]).swapaxes(0, 1)
        steps.append(partial(multiply, rows.reshape(groups, -1, matrices.shape[1]), matrices, into))
    return steps


def _may_pad(window: Window, weights: Array) -> bool:
    """Zeros of padding would turn an infinite weight into NaN."""
    return not window.is_padded or (is_constant(weights) and bool(np.isfinite(weights).all()))


def convolve_depthwise(window: Window, multiplier: int, operands: GemmOperands) -> Steps:
    """The weights are `[1, height, width, channels]`."""
    sums = operands.sums
    if operands.in_order or window.is_mostly_padding:
        return _convolve_depthwise_by_taps(window, multiplier, operands)
    padded, loading = _padded(window, operands, multiplier)
    patches = window.patches(padded).transpose(0, 1, 3, 4, 2, 5)
    # At a stride of 1 an output row reads adjacent values: with repeated weights it is one long inner loop.
    width = sums.shape[2]
    run = width if window.axes[1].stride == 1 and width * operands.weights.size <= _CACHED_VALUES else 1
    weights, packing = operands.packed_weights(lambda w: np.tile(w[0], run))
    patches, sums = (array.reshape(*array.shape[:-2], width // run, -1) for array in (patches, sums))
    return [*packing, *loading, partial(np.einsum, "bhijwc,ijc->bhwc", patches, weights, out=sums)]


def convolve_transposed(window: Window, channel_axis: int, operands: GemmOperands) -> Steps:
    """`window` slides over the output, and the last axis of the weights is the input's channels."""
    if operands.in_order:
        return _convolve_transposed_in_order(window, channel_axis, operands)
    (x, loading), sums = operands.loaded_input(), operands.sums
    weights, packing = operands.packed_weights(lambda w: np.moveaxis(w, channel_axis, -1))
    pixels = x.reshape(math.prod(x.shape[:-1]), -1)
    products = scratch((*x.shape[:-1], sums.shape[-1]), sums.dtype)

    def run() -> None:
        sums.fill(0)
        for tap, writes, reads in window.taps():
            np.matmul(pixels, weights[tap], products.reshape(-1, sums.shape[-1]))
            sums[writes] += products[reads]

    return [*packing, *loading, run]


def _convolve_in_order(window: Window, groups: int, operands: GemmOperands) -> Steps:
    """Tap by tap, which leaves the padding out."""

    def by_groups(weights: Array) -> Array:
        """`[*sizes, groups, depth, channels of a group]`."""
        return np.moveaxis(weights.reshape(groups, -1, *weights.shape[1:]), (0, 1), (-3, -1))

    (x, loading), (weights, packing) = operands.loaded_input(), operands.packed_weights(by_groups)
    x, sums = (array.reshape(*array.shape[:-1], groups, -1) for array in (x, operands.sums))
    reserve_products(sums, x.shape[-1])

    def run() -> None:
        sums.fill(0)
        for tap, reads, writes in window.taps():
            add_matmul(x[reads].swapaxes(-2, -3), weights[tap], sums[writes].swapaxes(-2, -3))

    return [*packing, *loading, run]


def _convolve_transposed_in_order(window: Window, channel_axis: int, operands: GemmOperands) -> Steps:
    (x, loading), sums = operands.loaded_input(), operands.sums
    weights, packing = operands.packed_weights(lambda w: np.moveaxis(w, channel_axis, -1))
    reserve_products(sums, x.shape[-1])

    def run() -> None:
        sums.fill(0)
        # An output meets its inputs in order when the taps go backwards.
        for tap, writes, reads in window.taps(backwards=True):
            add_matmul(x[reads], weights[tap], sums[writes], operands.term_scales)

    return [*packing, *loading, run]


def _convolve_by_taps(window: Window, groups: int, operands: GemmOperands) -> Steps:
    (x, loading), (weights, packing) = operands.loaded_input(), operands.packed_weights()
    x, sums = (array.reshape(*array.shape[:-1], groups, -1) for array in (x, operands.sums))
    weights = np.moveaxis(weights.reshape(groups, -1, *weights.shape[1:]), (0, 1), (-3, -2))

    def run() -> None:
        sums.fill(0)
        for tap, reads, writes in window.taps():
            sums[writes] += np.einsum("...gi,goi->...go", x[reads], weights[tap])

    return [*packing, *loading, run]


def _convolve_depthwise_by_taps(window: Window, multiplier: int, operands: GemmOperands) -> Steps:
    (x, loading), (weights, packing) = operands.loaded_input(), operands.packed_weights()
    weights, sums = (
        array.reshape(*array.shape[:-1], -1, multiplier) for array in (weights[0], operands.sums)
    )
    temporaries(sums.nbytes)

    def run() -> None:
        sums.fill(0)
        for tap, reads, writes in window.taps():
            sums[writes] += x[reads][..., None] * weights[tap]

    return [*packing, *loading, run]


def _padded(window: Window, operands: GemmOperands, repeats: int = 1) -> tuple[Array, Steps]:
    """The input with zeros around it, and with each channel repeated."""
    x = operands.x
    if not window.is_padded and repeats == 1:
        return operands.loaded_input()
    padded = scratch((len(x), *window.padded, x.shape[-1], repeats), operands.sums.dtype)
    steps: list[Step] = [partial(border.fill, 0) for border in window.borders(padded)]
    steps.append(operands.load(window.interior(padded), x[..., None]))
    return padded.reshape(*padded.shape[:-2], -1), steps

"""Rows times the weights of a recurrent operator, in NumPy."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from oneop.kernels.machine.scratch import temporaries
from oneop.kernels.numerics.dynamic_range import as_floats, hybrid_product, quantize_rows, signed
from oneop.kernels.operand import Operand
from oneop.kernels.steps import Step, derived
from oneop.schema.enums import TensorType
from oneop.schema.values import Array

from .activations import clamped
from .recurrence import Values, weight_scale
from .sum_orders import LITERT_DOT, eigen_product, ordered_product

LARGEST_FLOAT = float(np.finfo(np.float32).max)


class FloatGemm(Enum):
    """Whose order a product of floats is summed in."""

    ANY = auto()
    EIGEN = auto()
    LITERT = auto()


class _Stack(NamedTuple):
    weights: Array  # `[depth, channels]` of `gates` matrices, or their diagonals
    gates: int
    scales: Array | None  # of each channel, if the weights are codes


class Products:
    """Float rows times several matrices: float ones, diagonals, or 8-bit ones. The results lie side by side.

    asymmetric: how rows are quantized to meet 8-bit weights.
    rows_at_once: the whole batch, or 1 where LiteRT takes it row by row.
    skips_zeros: as in LiteRT, rows that are all zero add nothing, not even a NaN or the sign of a zero.
    """

    def __init__(
        self,
        weights: Iterable[Operand | None],
        values: Values,
        *,
        gemm: FloatGemm,
        asymmetric: bool,
        rows_at_once: int,
        skips_zeros: bool,
    ) -> None:
        self.steps: list[Step] = []  # to run first at each invoke
        self._gemm, self._symmetric, self._rows_at_once = gemm, not asymmetric, rows_at_once
        self._skips_zeros = skips_zeros and gemm != FloatGemm.ANY
        groups = groupby(filter(None, weights), key=lambda operand: operand.rank)
        self._stacks = [self._bind(list(group), values) for _, group in groups]

    def add_to(self, totals: Array, x: Array, scaled_like: Array | None = None) -> Array:
        """The totals plus `x` times the matrices. `scaled_like` lends its scales to the codes of `x`."""
        if len(self._stacks) == 1:
            results = self._add_product(totals, x, self._stacks[0], scaled_like)
        else:  # only some of the matrices are diagonal
            parts = np.split(totals, np.cumsum([stack.weights.shape[-1] for stack in self._stacks[:-1]]), -1)
            pairs = zip(parts, self._stacks, strict=True)
            results = np.concatenate(
                [self._add_product(part, x, stack, scaled_like) for part, stack in pairs], -1
            )
        return np.where(is_nonzero(x, self._rows_at_once), results, totals) if self._skips_zeros else results

    def _bind(self, operands: Sequence[Operand], values: Values) -> _Stack:
        is_float = operands[0].type == TensorType.FLOAT32
        joined = partial(_side_by_side, np.asarray if is_float else as_floats)
        weights, steps = derived(joined, *(values[operand] for operand in operands))
        self.steps += steps
        temporaries(2 * weights.nbytes)  # the terms of one row
        scales = None if is_float else np.repeat([weight_scale(x) for x in operands], operands[0].shape[0])
        return _Stack(weights, len(operands), scales)

    def _add_product(self, totals: Array, x: Array, stack: _Stack, scaled_like: Array | None) -> Array:
        if stack.scales is not None:
            rows = quantize_rows(x, self._symmetric)
            if scaled_like is not None:
                rows = rows._replace(scales=quantize_rows(scaled_like, self._symmetric).scales)
            return np.asarray(totals + hybrid_product(rows, stack.weights.T, stack.scales))
        if stack.weights.ndim == 1:
            return np.asarray(totals + np.tile(x, stack.gates) * stack.weights)
        if self._gemm == FloatGemm.ANY:
            return np.asarray(totals + x @ stack.weights)
        if self._gemm == FloatGemm.LITERT:
            return ordered_product(x, stack.weights, LITERT_DOT, start=totals)
        # It is a FULLY_CONNECTED, which clamps. With one row, the total is its bias.
        sums = eigen_product(x, stack.weights, self._rows_at_once, stack.gates)
        if self._rows_at_once == 1:
            return clamped(sums + totals, LARGEST_FLOAT)
        return np.asarray(clamped(sums, LARGEST_FLOAT) + totals)


def _side_by_side(convert: Callable[[Array], Array], *matrices: Array) -> Array:
    return convert(np.concatenate(matrices)).T


class Accumulators:
    """Rows of codes times each of several int8 matrices, in int64."""

    def __init__(self, weights: Iterable[Operand | None], values: Values) -> None:
        # The sums stay far below 2**53, so float64 holds them exactly.
        bound = [derived(lambda w: w.T.astype(np.float64), values[w]) for w in filter(None, weights)]
        self._matrices = [matrix for matrix, _ in bound]
        self.steps = [step for _, steps in bound for step in steps]

    def __call__(self, codes: Array, zero_point: int) -> list[Array]:
        centred = codes.astype(np.float64) - zero_point
        return [(centred @ matrix).astype(np.int64) for matrix in self._matrices]


def is_nonzero(x: Array, rows_at_once: int) -> Array:
    """For `[..., batch, depth]`, whether each row, or each batch, has a value other than zero."""
    return np.asarray(x.any(-1 if rows_at_once == 1 else (-2, -1), keepdims=True))


def real_weights(weights: Operand, values: Values) -> Array:
    array = values[weights]
    return array if weights.type == TensorType.FLOAT32 else signed(array) * weight_scale(weights)

"""Rows times the weights of a recurrent operator, in NumPy."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto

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


class Products:
    """Float rows times each of several matrices: float ones, diagonals, or 8-bit ones.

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
        self._matrices = [self._bind(operand, values[operand]) for operand in filter(None, weights)]

    def add_to(self, totals: Sequence[Array], x: Array, scaled_like: Array | None = None) -> list[Array]:
        """Each total plus `x` times its matrix. `scaled_like` lends its scales to the codes of `x`."""
        rows, results = None, []
        for total, (matrix, scale) in zip(totals, self._matrices, strict=True):
            if scale is None:
                results.append(self._add_float_product(total, x, matrix))
                continue
            rows = rows or quantize_rows(x, self._symmetric)
            if scaled_like is not None:
                rows = rows._replace(scales=quantize_rows(scaled_like, self._symmetric).scales)
            results.append(total + hybrid_product(rows, matrix, scale))
        if not self._skips_zeros:
            return results
        counts = is_nonzero(x, self._rows_at_once)
        return [np.where(counts, result, total) for result, total in zip(results, totals, strict=True)]

    def _bind(self, operand: Operand, array: Array) -> tuple[Array, np.float32 | None]:
        if operand.type != TensorType.FLOAT32:
            matrix, steps = derived(as_floats, array)
            self.steps += steps
            return matrix, weight_scale(operand)
        if self._gemm == FloatGemm.ANY:
            return array.T, None
        temporaries(2 * array.nbytes)  # the terms of one row
        matrix, steps = derived(np.transpose, array)
        self.steps += steps
        return matrix, None

    def _add_float_product(self, total: Array, x: Array, matrix: Array) -> Array:
        if matrix.ndim == 1:
            return np.asarray(total + x * matrix)
        if self._gemm == FloatGemm.ANY:
            return np.asarray(total + x @ matrix)
        if self._gemm == FloatGemm.LITERT:
            return ordered_product(x, matrix, LITERT_DOT, start=total)
        # It is a FULLY_CONNECTED, which clamps. With one row, the total is its bias.
        sums = eigen_product(x, matrix, self._rows_at_once)
        if self._rows_at_once == 1:
            return clamped(sums + total, LARGEST_FLOAT)
        return np.asarray(clamped(sums, LARGEST_FLOAT) + total)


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

"""The affine map between real values and stored codes."""

import math
from functools import cache
from typing import Any, Self

import numpy as np

from .enums import TensorType
from .errors import UsageError
from .process.subnormals import keeps_subnormals
from .records import dataclass
from .tables import Tensor
from .values import DTYPES, Array, Shape, integer_range

_SYMMETRIC_RANGES = {TensorType.INT4: (-7, 7), TensorType.INT2: (-1, 1)}


@cache
def below_half(dtype: Any) -> Any:
    """Adding it, with the sign of a number, and truncating rounds ties away from zero and nothing else."""
    real = np.dtype(dtype).type
    return np.nextafter(real(0.5), real(0))


def round_away(x: Any) -> Array:
    """Rounds floats to whole ones with ties away from zero, as C's `round` does."""
    x = np.asarray(x)
    return np.asarray(np.trunc(x + np.copysign(below_half(x.dtype), x)))


def _code_range(type: TensorType) -> tuple[int, int]:
    """The codes that real values are rounded to."""
    return (-7, 7) if type == TensorType.INT4 else integer_range(type)


@dataclass(frozen=True, eq=False)
class Quantization:
    """`real = scale * (code - zero_point)`.

    There is one scale, or one for each index of `axis`. With a `block_size`, there is one for each
    run of that many values along the last axis, and `scales` is shaped `[..., blocks]`.
    """

    scales: Array  # float32
    zero_points: Array  # int64, shaped like scales
    axis: int = 0
    block_size: int = 0

    @classmethod
    @keeps_subnormals
    @np.errstate(over="ignore")
    def of(cls, scale: Any, zero_point: Any = 0, axis: int = 0) -> Self:
        scales = np.array(scale, np.float32, ndmin=1)
        return cls(scales, np.full(scales.shape, zero_point, np.int64), axis)

    @classmethod
    def stored(cls, tensor: Tensor) -> Self | None:
        """The scales in a tensor's own table. Converters write a lone 0 for none."""
        table = tensor.quantization
        if table is None or not table.scale or table.scale == [0.0]:
            return None
        return cls.of(
            table.scale, table.zero_point, table.quantized_dimension if len(tensor.shape) > 1 else 0
        )

    @classmethod
    @keeps_subnormals
    @np.errstate(all="ignore")
    def from_range(cls, low: float, high: float, type: TensorType) -> Self:
        """The parameters that LiteRT's kernel tests choose for a range, in the same float32 steps.

        Unlike theirs, a symmetric range of 16 bits or more has the zero point 0.
        """
        if not (low <= 0 <= high and low < high and math.isfinite(low) and math.isfinite(high)):
            raise UsageError(f"a quantization range must be finite and contain 0; got {low}..{high}")
        first, last = _SYMMETRIC_RANGES.get(type) or integer_range(type)
        least, most, low_code, high_code = map(np.float32, (low, high, first, last))
        is_symmetric = low == -high and first <= -(2**15)  # the 16-bit kernels refuse any other zero point
        scale = np.float32(high / last) if is_symmetric else (most - least) / (high_code - low_code)
        if not 0 < scale < math.inf:
            raise UsageError(f"the range {low}..{high} gives {type} the float32 scale {scale}")
        if is_symmetric:
            return cls.of(scale)
        is_low_closer = abs(low_code) + abs(least / scale) < abs(high_code) + abs(most / scale)
        zero_point = low_code - least / scale if is_low_closer else high_code - most / scale
        return cls.of(scale, min(max(int(round_away(zero_point)), first), last))

    @keeps_subnormals
    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Quantization)
            and np.array_equal(self.scales, other.scales)
            and np.array_equal(self.zero_points, other.zero_points)
            and self.block_size == other.block_size
            and (self.per_tensor or self.axis == other.axis)
        )

    @keeps_subnormals
    def __str__(self) -> str:
        if self.per_tensor:
            return f"scale {self.scales.flat[0]!s}, zero point {self.zero_points.flat[0]}"
        where = f"in blocks of {self.block_size}" if self.block_size else f"along axis {self.axis}"
        return f"{self.scales.size} scales {where}"

    @property
    def per_tensor(self) -> bool:
        return self.scales.size == 1

    def broadcast(self, rank: int) -> tuple[Array, Array]:
        """Scales and zero points, shaped to broadcast against the tensor."""
        if self.per_tensor:
            return self.scales.reshape(()), self.zero_points.reshape(())
        if self.block_size:
            return self.scales.repeat(self.block_size, -1), self.zero_points.repeat(self.block_size, -1)
        shape = (-1,) + (1,) * (rank - 1 - self.axis)
        return self.scales.reshape(shape), self.zero_points.reshape(shape)

    def over(self, shape: Shape) -> tuple[Array, Array]:
        """As `broadcast`, for values whose shape has not been checked."""
        if self.block_size:
            fits = shape == (*self.scales.shape[:-1], self.scales.shape[-1] * self.block_size)
        else:
            fits = self.axis >= 0 and shape[self.axis : self.axis + 1] == self.scales.shape
        if not (fits or self.per_tensor):
            raise UsageError(f"{self} do not fit shape {list(shape)}")
        return self.broadcast(len(shape))

    @keeps_subnormals
    @np.errstate(over="ignore")
    def dequantize(self, codes: Array) -> Array:
        scales, zero_points = self.over(codes.shape)
        return np.asarray((codes.astype(np.float64) - zero_points) * scales, np.float32)

    def clips(self, real: Array, type: TensorType) -> Array:
        """Where a value lies beyond the codes, by more than the half step that rounding moves any."""
        scales, zero_points = self.over(real.shape)
        first, last = _code_range(type)
        with np.errstate(all="ignore"):
            codes = real.astype(np.float64) / scales + zero_points
        margin = 0.501 + 1e-6 * last  # the scale is a rounded float32
        return np.asarray((codes < first - margin) | (codes > last + margin))

    @keeps_subnormals
    @np.errstate(all="ignore")
    def quantize(self, real: Array, type: TensorType) -> Array:
        """Test data as codes, by the rules of LiteRT's kernel tests. QUANTIZE has its own."""
        scales, zero_points = self.over(real.shape)
        real, offsets = real.astype(np.float32), zero_points.astype(np.float32)
        first, last = _code_range(type)
        if self.per_tensor:
            codes = round_away(offsets + real / scales)
        elif DTYPES[type].itemsize >= 4:  # a bias
            codes = np.trunc(real / scales) + offsets
        else:
            codes = round_away(real * (1 / scales)) + offsets
        codes = np.where(real == 0, offsets, codes)  # even if a derived scale has underflowed to 0
        # float64 cannot hold the largest int64, and the cast would wrap.
        return np.asarray(codes.astype(np.float64).clip(first, min(last, 2**63 - 1024)), DTYPES[type])

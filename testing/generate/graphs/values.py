"""A graph's tensors with their contents, and the tests that keep a fault visible in them."""

from dataclasses import dataclass, replace

import numpy as np

from oneop.schema.enums import TensorType
from oneop.schema.quantization import Quantization
from oneop.schema.spec import Spec
from oneop.schema.values import Array, Shape, integer_range

QUANTIZED = (TensorType.INT8, TensorType.UINT8, TensorType.INT16)
_LARGEST = {"f": 1000.0, "i": 10_000, "u": 10_000}  # so that no product of two overflows
_LARGEST_QUANTIZED = 100.0  # keeps scales below 1, where LiteRT's comparisons abort
_SMALLEST = 1e-3
# A tensor with fewer values than this may well have them all alike.
_MIN_VALUES_TO_VARY = 6
_MOST_ALIKE = 0.8  # the share of a tensor that may hold one value
_LEAST_CODES = 12  # between a quantized tensor's extremes


@dataclass(frozen=True, eq=False)
class Value:
    """An input, a constant or an operator's result."""

    spec: Spec  # without values
    array: Array
    is_constant: bool = False
    # A sample of the error that another runtime's last bits may leave in a computed float.
    drift: Array | None = None

    @classmethod
    def constant(cls, spec: Spec) -> "Value":
        array = spec.encode(spec.values)
        return cls(replace(spec, signature=array.shape, values=None), array, is_constant=True)

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def rank(self) -> int:
        return self.array.ndim

    @property
    def real(self) -> Array:
        quantization = self.spec.quantization
        return quantization.dequantize(self.array) if quantization else self.array

    @property
    def holding_values(self) -> Spec:
        return replace(self.spec, values=self.array)

    def has_form(self, spec: Spec) -> bool:
        """Whether it can stand for an operand with this spec, whatever their scales."""
        own = self.spec
        return (own.type, self.shape, not own.quantization) == (spec.type, spec.shape, not spec.quantization)


def with_range(type: TensorType, low: float, high: float) -> Spec:
    """Quantized as converters do it: the range holds 0, and is symmetric in 16 bits."""
    low, high = min(low, 0.0), max(high, low + _SMALLEST, _SMALLEST if low >= 0 else 0.0)
    if type == TensorType.INT16:
        return Spec(type).quantized(max(-low, high) / integer_range(type)[1])
    return Spec(type).range(low, high)


def _is_usual(type: TensorType, quantization: Quantization) -> bool:
    """For an activation. Few operators take any other, and LiteRT overflows on a full range of int32."""
    is_symmetric = not quantization.zero_points.any()
    return quantization.per_tensor and type in QUANTIZED and (is_symmetric or type != TensorType.INT16)


def is_lively(x: Value) -> bool:
    """Not if its values have died, saturated or exploded, which would hide a fault before it."""
    kind, quantization = x.array.dtype.kind, x.spec.quantization
    if kind not in "fiub" or (quantization and not _is_usual(x.spec.type, quantization)):
        return False
    if kind == "b":
        return x.array.size < _MIN_VALUES_TO_VARY or 1 - _MOST_ALIKE <= x.array.mean() <= _MOST_ALIKE
    real = np.sort(x.real, axis=None).astype(np.float64)
    largest = np.abs(real[[0, -1]]).max()  # NaN is sorted last
    if not _SMALLEST <= largest <= (_LARGEST_QUANTIZED if quantization else _LARGEST[kind]):
        return False
    if real.size < _MIN_VALUES_TO_VARY:
        return True
    least_span = max(largest / 20, _LEAST_CODES * float(quantization.scales[0]) if quantization else 0)
    run = int(real.size * _MOST_ALIKE)
    return bool(real[-1] - real[0] >= least_span and (real[run:] != real[:-run]).all())

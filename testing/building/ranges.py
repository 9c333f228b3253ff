"""The quantization of a result that was given none."""

import math

import numpy as np

from oneop.kernels.registry.op_definition import ResultRange
from oneop.schema.enums import TensorType
from oneop.schema.errors import UsageError
from oneop.schema.quantization import Quantization
from oneop.schema.spec import Spec
from oneop.schema.values import integer_range

_LARGEST = 1e37  # leaves room for the range's width in float32
_SMALLEST = 1e-30
_LEAST_USED = 1 / 4  # of the input's range, for the result to keep it
_LEAST_STEPS = 8  # that typical values must span


def fitted(op: object, out: Spec, reach: ResultRange) -> Quantization:
    """One that holds every result. `out` has the input's, which stays if it serves."""
    assert out.quantization
    low, high = min(reach.low, 0), max(reach.high, 0)
    if not (low > -_LARGEST and high < _LARGEST):
        raise UsageError(f"no range holds every result of this {op}; give one, as in {_example(out)}")
    first, last = out.quantization.dequantize(np.array(integer_range(out.type))).tolist()
    half_step = float(out.quantization.scales[0]) / 2
    holds = first - half_step <= low and high <= last + half_step
    if high - low < _SMALLEST or (holds and high - low >= _LEAST_USED * (last - first)):
        return out.quantization
    if out.type != TensorType.INT16:
        return Quantization.from_range(low, high, out.type)
    scale = max(-low, high) / integer_range(out.type)[1]
    # LiteRT takes a scale near a power of two for one, and its ADD then refuses a wider output.
    is_near_power = abs(math.log2(scale) - round(math.log2(scale))) < 0.002
    return Quantization.of(scale * 1.003 if is_near_power else scale)


def compounded(op: object, out: Spec, slack: float, terms: float) -> float:
    """How many times a worst-case range is wider than typical values, given the same for the operands.

    A sum of n terms is typically sqrt(n) times smaller than its bound, and each operator multiplies that.
    """
    low, high = integer_range(out.type)
    total = slack * math.sqrt(terms)
    if slack > 1 and terms > 1 and round(total) * _LEAST_STEPS > high - low + 1:
        raise UsageError(
            f"this {op} reads a worst-case range, and its own would be about {total:.0f} times too wide "
            f"for typical values. Give it or an earlier operator a range, as in {_example(out)}"
        )
    return total


def _example(out: Spec) -> str:
    return f"output={str(out.type)[0].lower()}{8 * out.dtype.itemsize}.range(-8, 8)"

"""The types and scales that a quantizer gives an operator once it, or one before it, has more bits."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from oneop.interpreter.engine.task import Task
from oneop.schema.enums import TensorType
from oneop.schema.quantization import Quantization
from oneop.schema.spec import Spec
from oneop.testing.accuracy.matching import Side
from oneop.testing.accuracy.measures import Format, Span, code_range, scales_of, to_stored
from oneop.testing.tracing.parameters import operand_names


def has_fixed_range(x: Format) -> bool:
    """Whether it is the range that int8 SOFTMAX, LOGISTIC or TANH must have, whatever their values."""
    quantization = scales_of(x)
    return x.type == TensorType.INT8 and quantization in (
        Quantization.of(2**-8, -128),
        Quantization.of(2**-7),
    )


def calibrated(values: Span) -> Spec | None:
    """The int8 format that just holds these values."""
    low, high = min(values.low, 0), max(values.high, 0)
    return (
        Spec(TensorType.INT8, None, Quantization.from_range(low, high, TensorType.INT8))
        if low < high
        else None
    )


def new_formats(side: Side, task: Task, recalibrated: Mapping[int, Spec], is_wide: bool) -> dict[int, Spec]:
    """By tensor, for those that change. With 16-bit activations, the weights keep their bits."""
    roles = dict(zip(operand_names(task)[0], task.operator.inputs, strict=False))
    formats = {}
    for index in (*task.operator.inputs, *task.operator.outputs):
        if index < 0 or (index in side.constants and index in (roles.get("weights"), roles.get("bias"))):
            continue
        operand = side.operand(index)
        if is_wide and operand.type == TensorType.INT8 and operand.quantization:
            formats[index] = _widened(recalibrated.get(index, operand))
        elif index in recalibrated:
            formats[index] = recalibrated[index]
    x, bias = roles.get("input", -1), roles.get("bias", -1)
    if x in formats and bias in side.constants and (old := scales_of(side.operand(bias))):
        scales = old.scales * (_scale(formats[x]) / _scale(side.operand(x)))
        formats[bias] = Spec(
            TensorType.INT64 if is_wide else TensorType.INT32, None, replace(old, scales=scales)
        )
    return formats


def fits_int32(side: Side, index: int, spec: Spec) -> bool:
    """The quantizer stores an int64 bias, but saturates it to 32 bits first. One is left to spare."""
    return bool(np.abs(to_stored(side.real(index), spec)).max(initial=0) < 2**30)


def _widened(x: Format) -> Spec:
    codes = code_range(x)
    scale = math.ldexp(1, -15) if has_fixed_range(x) else max(-codes.low, codes.high) / 32767
    return Spec(TensorType.INT16, None, Quantization.of(scale))


def _scale(x: Format) -> float:
    assert x.quantization
    return float(x.quantization.scales.max())

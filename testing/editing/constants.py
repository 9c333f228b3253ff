"""Gives a constant new values, and keeps quantized biases in step with their operators."""

import math
from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from oneop.schema.errors import UsageError
from oneop.schema.spec import Spec
from oneop.schema.values import has_dtype, is_integer
from oneop.testing.building.graph_builder import GraphBuilder

from .handles import OperatorHandle, TensorHandle

Scales = dict[OperatorHandle, list[float]]


def constant_spec(tensor: TensorHandle) -> Spec:
    spec = tensor.spec
    if spec.values is None:
        raise UsageError(f"tensor {tensor.name!r} is not a constant; to see its values in a run, expose() it")
    return spec


def with_values(tensor: TensorHandle, values: Any, real: bool) -> Spec:
    """Arithmetic on codes changes their type, so a type cannot tell them from real values."""
    old = constant_spec(tensor)
    has_own_type = isinstance(values, np.ndarray | np.generic) and has_dtype(values, old.dtype)
    if old.quantization and not real and not has_own_type:
        raise UsageError(
            f"{tensor.name!r} is quantized: give its codes in an array of {old.dtype}, "
            "or real values with real=True"
        )
    return replace(old, values=values.astype(float) if old.quantization and real and has_own_type else values)


def as_bias(tensor: TensorHandle, new: Spec) -> Spec:
    """Derives the scales of a quantized bias that is given none, as the builder does."""
    if new.quantization or not is_integer(new.type):
        return new
    for operator, scales in accumulator_scales(tensor.readers).items():
        if operator.operands["bias"] == tensor:
            if len(scales) not in (1, math.prod(new.shape)):
                raise UsageError(f"{operator} has {len(scales)} channels; write its weights before its bias")
            return new.quantized(scales)
    return new


def write_constant(tensor: TensorHandle, new: Spec) -> None:
    copy, old, builder = tensor.copy, constant_spec(tensor), GraphBuilder()
    wire = builder.constant(tensor.name, new)
    spare = copy.table.tensors[copy.graph.adopt_tensors(builder.build(), {})[wire.index]]
    # Handles and the memory plan know a tensor by its identity, so the two trade contents.
    # The spare one is swept away with the old values.
    for field in fields(spare):
        mine, other = getattr(tensor.table, field.name), getattr(spare, field.name)
        setattr(tensor.table, field.name, other)
        setattr(spare, field.name, mine)
    # Plain integers may be a shape, a padding or an axis.
    copy.has_stale_shapes |= new.shape != old.shape or (new.dtype.kind in "iu" and not new.quantization)
    copy.commit()


def accumulator_scales(operators: Iterable[OperatorHandle]) -> Scales:
    """The input's scale times the weights', for each operator that has a quantized bias."""
    found = {}
    for operator in operators:
        scales = {
            role: x.table.quantization and x.table.quantization.scale for role, x in operator.operands.items()
        }
        given, weights = scales.get("input"), scales.get("weights")
        if given and weights and scales.get("bias"):
            found[operator] = [given[0] * scale for scale in weights]
    return found


def requantize_biases(before: Scales, after: Scales) -> None:
    """Kernels add a bias's codes to the accumulator as they are, whatever scale the file gives them."""
    for operator, scales in after.items():
        if scales == before.get(operator):
            continue
        bias = operator.operands["bias"]
        spec = bias.spec
        if spec.values is None or spec.quantization is None or len(scales) not in (1, spec.values.size):
            continue  # prepare has the last word on these
        if np.allclose(spec.quantization.scales, scales, rtol=1e-5, atol=0):
            continue
        if len(bias.readers) > 1:
            raise UsageError(
                f"{operator} now needs another scale for {bias.name!r}, which other operators share"
            )
        real = (spec.values - spec.quantization.zero_points) * spec.quantization.scales.astype(np.float64)
        write_constant(bias, Spec(spec.type).quantized(scales).constant(real))

"""Gives a constant new values."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from oneop.schema.errors import UsageError
from oneop.schema.spec import Spec
from oneop.schema.tables import Model
from oneop.testing.building.graph_builder import GraphBuilder

from .handles import TensorHandle


def constant_spec(tensor: TensorHandle) -> Spec:
    spec = tensor.spec
    if spec.values is None:
        raise UsageError(f"tensor {tensor.name!r} is not a constant; to see its values in a run, expose() it")
    return spec


def write_constant(tensor: TensorHandle, values: Any) -> None:
    old = constant_spec(tensor)
    new = values if isinstance(values, Spec) else replace(old, values=values)
    pieces = {tensor: _stored(tensor.name, new)}
    if new.quantization and new.quantization != old.quantization:
        pieces |= {bias: _stored(bias.name, spec) for bias, spec in _rescaled_biases(tensor, new).items()}
    copy = tensor.copy
    for handle, piece in pieces.items():
        spare = copy.table.tensors[copy.graph.adopt_tensors(piece, {})[-1]]
        # Handles and the memory plan know a tensor by its identity, so the two trade contents.
        # The spare one is swept away with the old values.
        for field in fields(spare):
            mine, other = getattr(handle.table, field.name), getattr(spare, field.name)
            setattr(handle.table, field.name, other)
            setattr(spare, field.name, mine)
    # Plain integers may be a shape, a padding or an axis.
    copy.has_stale_shapes |= new.shape != old.shape or (new.dtype.kind in "iu" and not new.quantization)
    copy.commit()


def _stored(name: str, spec: Spec) -> Model:
    """A model whose last tensor is the constant. Any before it hold its scales."""
    builder = GraphBuilder()
    builder.constant(name, spec)
    return builder.build()


def _rescaled_biases(weights: TensorHandle, new: Spec) -> dict[TensorHandle, Spec]:
    """Kernels take a bias's scale to be the input's times the weights', whatever the file says."""
    assert new.quantization
    found = {}
    for operands in (reader.operands for reader in weights.readers):
        if operands.get("weights") != weights or not {"input", "bias"} <= operands.keys():
            continue
        bias, given = operands["bias"].spec, operands["input"].spec.quantization
        if not (given and bias.quantization and bias.values is not None):
            continue
        if len(operands["bias"].readers) > 1:
            raise UsageError(f"new scales for {weights.name!r} need a new bias, which operators share")
        scales = given.scales.ravel() * new.quantization.scales.ravel()
        if scales.size in (1, bias.values.size):  # else channels come or go, and a new bias is still to come
            real = (bias.values - bias.quantization.zero_points) * bias.quantization.scales.astype(np.float64)
            found[operands["bias"]] = Spec(bias.type).quantized(scales).constant(real)
    return found

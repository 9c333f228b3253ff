"""What builders derive for an operator that has an `input`, `weights` and a `bias`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oneop.kernels.operand import Operand
from oneop.kernels.registry.op_definition import Specs
from oneop.schema.enums import TensorType
from oneop.schema.quantization import Quantization
from oneop.schema.spec import Spec
from oneop.schema.values import is_integer


def with_optional_bias(specs: Specs) -> Specs:
    """Derives the bias's scales. An omitted bias is left off, as LiteRT does not always take a -1."""
    x, weights, bias = specs.get("input"), specs.get("weights"), specs.get("bias")
    if x is None or weights is None:
        return specs
    if bias is None:
        return {name: spec for name, spec in specs.items() if name != "bias"}
    if x.quantization and weights.quantization and not bias.quantization:
        with np.errstate(all="ignore"):
            scales = x.quantization.scales[:1] * weights.quantization.scales
        if bias.type in (TensorType.INT32, TensorType.INT64) and scales.ndim == 1:
            return specs | {"bias": replace(bias, quantization=Quantization.of(scales))}
    return specs


def with_required_bias(specs: Specs) -> Specs:
    """The same, with zeros for an omitted bias, which LiteRT's CONV_2D refuses."""
    x, weights = specs.get("input"), specs.get("weights")
    if x and weights and weights.shape and specs.get("bias") is None:
        channels = weights.shape[0]
        specs = specs | {"bias": Spec(_bias_type(x.type))[channels].constant([0] * channels)}
    return with_optional_bias(specs)


def bias_defaults(x: Operand | None, bias: Operand | None = None) -> dict[str, TensorType]:
    """LiteRT takes the type of a 16-bit operator's bias from its options."""
    if x and x.type == TensorType.INT16 and bias and bias.type in (TensorType.INT32, TensorType.INT64):
        return {"quantized_bias_type": bias.type}
    return {}


def default_options(operands: Sequence[Operand | None], given: Mapping[str, Any]) -> dict[str, TensorType]:
    """For an operator whose first operand is the input."""
    x, _weights, *bias = operands
    return bias_defaults(x, *bias[:1])


def _bias_type(input: TensorType) -> TensorType:
    if input == TensorType.INT16:
        return TensorType.INT64
    return TensorType.INT32 if is_integer(input) else input

"""The names and plain values by which a case is described and steered."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np

from oneop.kernels.registry import Key
from oneop.schema.enums import Op, TensorType
from oneop.schema.options.base import subgraph_fields
from oneop.schema.options.unions import options_table
from oneop.schema.spec import Spec
from oneop.testing.building.operands import definition_for

# A shape takes the last of these.
AXES = ("eighth_last", "seventh_last", "outermost", "outer", "batch", "height", "width", "channels")
# Names for all the axes of a window at once.
GROUPS = {
    "filter": ("filter_depth", "filter_height", "filter_width"),
    "stride": ("stride_d", "stride_h", "stride_w"),
    "dilation": ("dilation_d_factor", "dilation_h_factor", "dilation_w_factor"),
}
SYNONYMS = {"fused_activation_function": "activation"}
_UNLISTED = ("intermediates", "composite_attributes")
_PLAIN_TYPES = {int, str, bool, float}
_TYPE_NAMES = {"none", *map(str, TensorType)}


def label(value: Any) -> Any:
    """A feature's value: a number, a flag, a name, or a tuple of those. No operand is "none"."""
    if type(value) in _PLAIN_TYPES:
        return value
    if value is None:
        return "none"
    if isinstance(value, Spec | TensorType):
        return str(value.type if isinstance(value, Spec) else value)
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(label, value)) if isinstance(value, list | tuple) else value


def axis_names(rank: int) -> Sequence[str]:
    return AXES[len(AXES) - rank :]


def axes_of(shape: Sequence[int]) -> dict[str, int]:
    """The features that `Draw.shape` would have recorded."""
    return {"rank": len(shape), **dict(zip(reversed(AXES), reversed(shape), strict=False))}


def described(
    op: Key, operands: Sequence[Any], options: Mapping[str, Any], chosen: Mapping[str, Any]
) -> dict[str, Any]:
    """The `chosen` features, with every option and every operand's type."""
    features = dict(chosen)
    table = options_table(op) if isinstance(op, Op) else None
    subgraphs = subgraph_fields(table()) if table else {}
    for name, value in options.items():
        if name in GROUPS and isinstance(value, tuple | list):
            features |= zip(GROUPS[name][-len(value) :], label(value), strict=True)
        elif name not in _UNLISTED and name not in subgraphs:
            is_shown = name != "output" or isinstance(value, Spec)
            features |= {SYNONYMS.get(name, name): label(value)} if is_shown else {}
    definition = definition_for(op, options)
    assert definition
    inputs = definition.signature.inputs
    names = inputs.names(max(len(operands), len(inputs.fixed)))
    for name, operand in zip(names, [*operands, *[None] * len(names)], strict=False):
        is_taken = features.get(name, "none") not in _TYPE_NAMES
        spec = operand if operand is None or isinstance(operand, Spec) else Spec.of(operand)
        features[f"{name}_type" if is_taken else name] = label(spec)
    return features

"""An operator's options and the constants that prepare derives, under the names that kernel authors use."""

from collections.abc import Sequence
from dataclasses import fields
from enum import Enum
from typing import Any

import numpy as np

from oneop.interpreter.engine.task import Task
from oneop.kernels.node.signature import numbered
from oneop.kernels.numerics import fixed_point
from oneop.kernels.plan import Plan
from oneop.schema.errors import UsageError
from oneop.schema.values import PACKED_BITS, Array
from oneop.testing.values.raw import packed


def split_multiplier(real: Any) -> tuple[Any, Any]:
    """The int32 `multiplier` and `shift` of LiteRT's QuantizeMultiplier, for a number or an array of them.

    `real` is about `multiplier * 2**(shift - 31)`. Both are 0 for one below 2**-32.
    """
    reals = np.asarray(real)
    if reals.dtype.kind not in "fiu" or not np.isfinite(reals).all():
        raise UsageError(f"a multiplier is a finite number; got {real!r:.80}")
    multiplier, shift = fixed_point.split_multiplier(reals)
    return multiplier.astype(np.int32)[()], shift.astype(np.int32)[()]


def operand_names(task: Task) -> tuple[Sequence[str], Sequence[str]]:
    signature = task.definition.signature
    return signature.inputs.names(len(task.inputs)), signature.outputs.names(len(task.outputs))


def positional_names(task: Task) -> dict[str, str]:
    """Each operand also goes by its position, as in `input1`. This maps those names to the signature's."""
    if not task.definition.exports_positions:
        return {}
    inputs, outputs = operand_names(task)
    positions = [*numbered("input", len(inputs)), *numbered("output", len(outputs))]
    return {alias: name for alias, name in zip(positions, [*inputs, *outputs], strict=True) if alias != name}


def parameters_of(task: Task, positions: bool = True) -> dict[str, Any]:
    """Numbers, strings and arrays, for an operator that has run. `positions` adds the `positional_names`."""
    found: dict[str, Any] = {"op": str(task.op)}
    for name, value in _options(task).items():
        if isinstance(value, Enum):
            found[name] = value.name
        elif isinstance(value, list):
            found[name] = np.array(value, None if value else np.int32)
        elif isinstance(value, int | float | str):
            found[name] = value
    input_names, output_names = operand_names(task)
    slots = dict(zip([*input_names, *output_names], [*task.inputs, *task.outputs], strict=True))
    if positions:
        slots |= {alias: slots[name] for alias, name in positional_names(task).items()}
    for name, slot in slots.items():
        if slot is None:
            continue
        type = slot.operand.type
        found.setdefault(f"{name}_type", type.name)  # ARG_MAX has an option `output_type`
        if type in PACKED_BITS and slot in task.inputs and slot.array is not None:
            found[f"{name}_packed"] = packed(slot.array, type)
        found[f"{name}_shape"] = np.array(slot.operand.shape, np.int32)
        if quantization := slot.operand.quantization:
            scales, zero_points = quantization.scales, quantization.zero_points.astype(np.int32)
            is_single = quantization.per_tensor and name not in ("weights", "bias")
            found[f"{name}_scale"] = scales.flat[0] if is_single else scales.copy()
            found[f"{name}_zero_point"] = zero_points.item() if is_single else zero_points
    return found | (task.plan.parameters() if isinstance(task.plan, Plan) else {})


def _options(task: Task) -> dict[str, Any]:
    """Of a custom operator's attributes, only those that it declares: the others may hold anything."""
    node, declared = task.node, task.definition.attributes
    if node and node.options:
        return {field.name: getattr(node.options, field.name) for field in fields(node.options)}
    given = node.attributes if node and declared else {}
    return {name: given[name] for name in declared if isinstance(given.get(name), int | float | str)}


def accumulators_of(task: Task, operands: Sequence[Array | None]) -> Array | None:
    """The sums of an integer convolution or FULLY_CONNECTED, with the bias, before they are rescaled."""
    accumulators = task.definition.accumulators
    return accumulators(task.plan, *operands) if accumulators else None

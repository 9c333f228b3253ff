"""The figures that a report gives for each layer, and the loss that layers inherit from one another."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from oneop.interpreter.engine.task import Task
from oneop.schema.enums import TensorType

from .causes import Cause, bad_range, coding_snr, explain, is_inherited, largest_part
from .matching import How
from .measurement import Measurement
from .measures import is_real, scales_of


@dataclass(kw_only=True)
class LayerError:
    """One output of an operator, or a quantized input. A figure that was not measured is None."""

    signature: str | None
    index: int | None  # of the operator; None for an input
    op: str
    tensor: int
    name: str
    type: str
    partner: str | None  # its name in the reference
    matched_by: How | None
    accumulated_snr: float | None  # in dB
    own_snr: float | None
    clipped: float | None  # a share, from 0 to 1
    range_used: float | None
    differing: float | None  # the share of indices or masks, which have no ratio
    cause: Cause | None = None
    explanation: str = ""
    inherits_from: int | None = None  # the `tensor` of the layer whose codes are to blame

    def __str__(self) -> str:
        return f"input {self.name!r}" if self.index is None else f"op {self.index} ({self.op})"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def layers_of(measurement: Measurement, signature: str | None) -> list[LayerError]:
    layers: dict[int, LayerError] = {}
    for index, tally in measurement.tallies.items():
        task, partner = measurement.ours.producers.get(index), measurement.matching.partners.get(index)
        is_counted = not (is_real(tally.operand) or tally.gap)
        layer = layers[index] = LayerError(
            signature=signature,
            index=task.index if task else None,
            op=str(task.op) if task else "input",
            tensor=index,
            name=measurement.ours.name(index),
            type=str(tally.operand.type),
            partner=measurement.theirs.name(partner.tensor) if partner else None,
            matched_by=partner.how if partner else None,
            accumulated_snr=tally.accumulated_snr,
            own_snr=tally.own_snr,
            clipped=tally.clipped_share,
            range_used=tally.range_used,
            differing=tally.differing / max(tally.values, 1) if is_counted else None,
            explanation=tally.gap or tally.own_gap,
        )
        if is_counted:
            layer.explanation = f"{tally.differing:,} of {tally.values:,} values differ"
        elif layer.own_snr is not None and layer.own_snr < math.inf:
            _diagnose(layer, layer.own_snr, task, measurement, layers)
    return list(layers.values())


def _diagnose(
    layer: LayerError, snr: float, task: Task | None, measurement: Measurement, earlier: dict[int, LayerError]
) -> None:
    tally, inputs = measurement.tallies[layer.tensor], measurement.ours.activations(task) if task else []
    layer.cause = largest_part(tally)
    coded = [index for index in inputs if index in earlier and measurement.tallies[index].coding_error]
    source, origin = None, None
    if coded and layer.cause == "sensitive":
        coarsest = min(coded, key=lambda index: coding_snr(measurement.tallies[index]))
        source, origin = measurement.tallies[coarsest], earlier[coarsest]
        first = origin
        if origin.inherits_from is not None and _hands_on(measurement, coarsest, origin.inherits_from):
            first = earlier[origin.inherits_from]
        if not _hands_on(measurement, layer.tensor, coarsest) and (fault := bad_range(tally)):
            layer.cause = fault
        elif is_inherited(snr, source, first.cause):
            layer.cause, layer.inherits_from, origin = "inherited", first.tensor, first
    if task and layer.cause == "arithmetic":
        layer.explanation = _explain_arithmetic(task, layer.tensor, measurement)
    else:
        layer.explanation = explain(layer.cause, tally, source, str(origin))
    if lone := [earlier[index] for index in inputs if index in earlier and earlier[index].partner is None]:
        layer.explanation += f"; this includes the error of {lone[0]}, which has no partner"


def _hands_on(measurement: Measurement, output: int, source: int) -> bool:
    """Whether a tensor keeps the codes of an earlier one, and adds next to no error, as after a RESHAPE."""
    x, y, tally = (
        measurement.ours.operand(output),
        measurement.ours.operand(source),
        measurement.tallies[output],
    )
    is_alike = (x.type, x.quantization) == (y.type, y.quantization)
    return is_alike and 100 * tally.isolated_error < tally.own_error


def _explain_arithmetic(task: Task, index: int, measurement: Measurement) -> str:
    if task.definition.calls:
        return "the error arises in the subgraphs that it calls"
    if _is_hybrid(task):
        return "it rounds its float input to 8 bits as it runs, which costs more than its weights do"
    twin = measurement.matching.twin(index)
    is_shared = twin and any(scales_of(slot.operand) for slot in twin.sources)
    return (
        f"the error arises in its arithmetic{', or in that of the quantized reference' if is_shared else ''}"
    )


def _is_hybrid(task: Task) -> bool:
    operands = [slot.operand for slot in task.sources]
    has_floats = any(x.type == TensorType.FLOAT32 and not x.is_constant for x in operands)
    return has_floats and any(scales_of(x) and x.is_constant for x in operands)

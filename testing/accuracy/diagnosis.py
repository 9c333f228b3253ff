"""Gives each layer of a quantized model its cause, which may be a loss that it inherits from another."""

import math

from oneop.interpreter.engine.task import Task
from oneop.schema.enums import TensorType

from .causes import bad_range, explain, is_inherited, largest_part, worst_constant
from .layers import LayerError, layer_of
from .measurement import Measurement
from .measures import scales_of


def layers_of(measurement: Measurement, signature: str | None) -> list[LayerError]:
    layers: dict[int, LayerError] = {}
    for index, tally in measurement.tallies.items():
        layer = layers[index] = layer_of(measurement.model, index, tally, signature)
        if partner := measurement.matching.partners.get(index):
            layer.partner, layer.matched_by = measurement.reference.name(partner.tensor), partner.how
        if layer.own_snr is not None and layer.own_snr < math.inf:
            _diagnose(layer, layer.own_snr, measurement.model.producers.get(index), measurement, layers)
    return list(layers.values())


def _diagnose(
    layer: LayerError, snr: float, task: Task | None, measurement: Measurement, earlier: dict[int, LayerError]
) -> None:
    tally, inputs = measurement.tallies[layer.tensor], measurement.model.activations(task) if task else []
    layer.cause = largest_part(tally)
    if origin := _earlier_fault(layer, task, measurement, earlier):
        layer.cause, layer.inherits_from = "inherited", origin.tensor
        layer.explanation = (
            f"it reads {'the mask' if origin.cause == 'mask' else 'a constant'} that {origin} spoils"
        )
        return
    coded = [index for index in inputs if index in earlier and measurement.tallies[index].coding_error]
    source = None
    if coded and layer.cause == "sensitive":
        harm = tally.error_by_input or {index: measurement.tallies[index].coding_error for index in coded}
        culprit = max(coded, key=lambda index: harm.get(index, 0))
        source, origin = measurement.tallies[culprit], earlier[culprit]
        first = origin
        if origin.inherits_from is not None and _hands_on(measurement, culprit, origin.inherits_from):
            first = earlier[origin.inherits_from]
        if not _hands_on(measurement, layer.tensor, culprit) and (fault := bad_range(tally)):
            layer.cause = fault
        elif is_inherited(snr, source, first.cause):
            layer.cause, layer.inherits_from, origin = "inherited", first.tensor, first
    if task and layer.cause == "arithmetic":
        layer.explanation = _explain_arithmetic(task, layer.tensor, measurement)
    else:
        layer.explanation = explain(layer.cause, tally, source, str(origin))
    if lone := [earlier[index] for index in inputs if index in earlier and earlier[index].partner is None]:
        layer.explanation += f"; this includes the error of {lone[0]}, which has no partner"


def _earlier_fault(
    layer: LayerError, task: Task | None, measurement: Measurement, earlier: dict[int, LayerError]
) -> LayerError | None:
    """The layer that ruined the mask, or computed the constant, which is this one's largest error."""
    tally, model = measurement.tallies[layer.tensor], measurement.model
    if layer.cause == "weights":
        sources = [worst_constant(tally).tensor]
    elif layer.cause == "mask" and task:
        inputs = (i for index in task.operator.inputs for i in (index, model.root(index)) if i in earlier)
        sources = [i for i in inputs if measurement.tallies[i].mask_in_result]
        if tally.mask_in_codes and not any(_hands_on(measurement, layer.tensor, i) for i in sources):
            return None  # its own range would ruin a sound mask too
    else:
        return None
    source = next((earlier[i] for i in sources if i in earlier and earlier[i].cause), None)
    return earlier[source.inherits_from] if source and source.inherits_from is not None else source


def _hands_on(measurement: Measurement, output: int, source: int) -> bool:
    """Whether a tensor keeps the codes of an earlier one, and adds next to no error, as after a RESHAPE."""
    x, y, tally = (
        measurement.model.operand(output),
        measurement.model.operand(source),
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

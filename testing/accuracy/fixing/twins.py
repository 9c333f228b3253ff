"""Finds the reference's operators that could take the place of each of the model's."""

from collections.abc import Mapping
from typing import NamedTuple

from oneop.interpreter.engine.task import Task
from oneop.testing.accuracy.matching import is_conversion
from oneop.testing.accuracy.measurement import Measurement
from oneop.testing.tracing.cutting import why_inseparable

_MOST_FUSED = 8  # of the reference's operators that one of the model's may stand for


class Twin(NamedTuple):
    """The reference's operators that do the work of one of the model's."""

    tasks: list[Task]
    inputs: dict[int, int]  # the model's tensor for each of the reference's
    outputs: dict[int, int]
    constants: dict[int, int]


def twins_of(measurement: Measurement) -> dict[int, Twin]:
    """For each operator that the reference's can replace."""
    model, reference, partners = measurement.model, measurement.reference, measurement.matching.partners
    known = {reference.root(partners[index].tensor): index for index in model.trace.inputs}
    twins = {}
    for task in model.tasks:
        outputs = {reference.root(partners[i].tensor): i for i in task.operator.outputs if i in partners}
        if is_conversion(task):
            continue
        if len(outputs) == len(task.outputs) and (twin := _twin(measurement, task, outputs, known)):
            twins[task.index] = twin
        known |= outputs
    return twins


def _twin(
    measurement: Measurement, task: Task, outputs: dict[int, int], known: Mapping[int, int]
) -> Twin | None:
    """Walks back through the reference until it has only tensors that the model has computed."""
    model, reference = measurement.model, measurement.reference
    tasks: dict[int, Task] = {}
    inputs, waiting = {}, list(outputs)
    while waiting:
        producer = reference.producers.get(waiting.pop())
        if not producer or len(tasks) > _MOST_FUSED:
            return None
        tasks[producer.index] = producer
        for index in reference.activations(producer):
            if reference.root(index) in known:
                inputs[index] = known[reference.root(index)]
            elif not reference.operand(index).is_constant:
                waiting.append(index)
    if not tasks or why_inseparable(reference.trace, tasks):
        return None
    last = tasks[max(tasks)]
    constants = {
        last.operator.inputs[k]: model.root(task.operator.inputs[k])
        for k in measurement.matching.constants(task, last)
    }
    return Twin([tasks[op] for op in sorted(tasks)], inputs, outputs, constants)

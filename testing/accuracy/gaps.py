"""What a measurement of one signature left out, and whether the two models are related at all."""

from collections import defaultdict
from collections.abc import Sequence

from oneop.schema.wording import listed

from .causes import OTHER_WEIGHTS
from .float16 import Float16Measurement
from .layers import LayerError
from .matching import FEWEST_WEIGHTS, is_conversion
from .measurement import Measurement
from .measures import is_real

_LISTED = 6  # operators in one line


def gaps_of(measurement: Measurement | Float16Measurement, layers: Sequence[LayerError]) -> list[str]:
    """Operators that share a reason share a line."""
    reasons: dict[str, list[str]] = defaultdict(list)
    for layer in layers:
        tally = measurement.tallies[layer.tensor]
        if tally.why_not_compared:
            reasons[f"{{}}: {tally.why_not_compared}"].append(str(layer))
            continue
        if tally.own_gap and is_real(tally.operand):
            reasons[f"the own error of {{}}: {tally.own_gap}"].append(str(layer))
        if tally.not_finite:
            reasons["some values of {}: the reference's are NaN or infinite"].append(str(layer))
    for task in measurement.model.tasks:
        if task.definition.calls:
            reasons["the operators inside {}: a call is measured as a whole"].append(str(task))
    for task in measurement.matching.left_over() if isinstance(measurement, Measurement) else ():
        reasons["the reference's {}: no partner in the model"].append(str(task))
    for name in missing_outputs(measurement):
        reasons["the reference's output {}: the model does not give it, or not by that name"].append(
            repr(name)
        )
    return [reason.replace("{}", _listed(subjects), 1) for reason, subjects in reasons.items()]


def missing_outputs(measurement: Measurement | Float16Measurement) -> list[str]:
    """The reference's outputs that the model lacks, or whose key its signature gives to another tensor."""
    if not isinstance(measurement, Measurement):
        return []
    model, reference, partners = measurement.model, measurement.reference, measurement.matching.partners
    roots = {i: reference.root(partners[i].tensor) for i in model.trace.graph.table.outputs if i in partners}
    by_key = {model.aliases[i]: root for i, root in roots.items() if model.aliases.get(i)}
    missing = []
    for index in dict.fromkeys(reference.trace.graph.table.outputs):
        key, root = reference.aliases.get(index, ""), reference.root(index)
        if index not in reference.constants and (root not in roots.values() or by_key.get(key, root) != root):
            missing.append(key or reference.name(index))
    return missing


def _listed(subjects: Sequence[str]) -> str:
    unique = list(dict.fromkeys(subjects))
    return listed(unique[:_LISTED], len(unique))


def is_unrelated(measurement: Measurement) -> bool:
    return _has_other_operators(measurement) or _has_other_weights(measurement)


def _has_other_operators(measurement: Measurement) -> bool:
    """Whether under a quarter of the operators have a partner of their own kind."""
    are_alike = [
        (twin := measurement.matching.twin(index)) is not None and twin.op == task.op
        for index, task in measurement.model.producers.items()
        if index in measurement.tallies and not is_conversion(task)
    ]
    return 4 * sum(are_alike) < len(are_alike)


def _has_other_weights(measurement: Measurement) -> bool:
    """Whether most weights are unlike their partners, as in a model that was trained again."""
    are_unlike = [
        likeness.cosine < OTHER_WEIGHTS
        for tally in measurement.tallies.values()
        for _, _, operand, likeness in tally.constants
        if operand.size >= FEWEST_WEIGHTS and operand.rank > 1 and likeness.gain
    ]
    return 2 * sum(are_unlike) > len(are_unlike)

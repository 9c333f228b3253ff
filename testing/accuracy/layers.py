"""The figures that a report gives for each layer, and the ranking of the layers."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from .causes import FROM_CODES, Cause
from .matching import How, Side
from .measures import is_real
from .tally import Tally

_NOTICEABLE = 1  # dB
_SAME_EFFECT = 3  # dB; a reader with twice the error of its source has as much of its own


@dataclass(kw_only=True)
class LayerError:
    """One output of an operator, or an input that is rounded. A figure that was not measured is None."""

    signature: str | None
    index: int | None  # of the operator; None for an input
    op: str
    tensor: int
    name: str
    type: str
    reads: list[int] = field(default_factory=list)  # its operator's inputs
    partner: str | None = None  # its name in the reference
    matched_by: How | None = None
    accumulated_snr: float | None  # in dB
    own_snr: float | None
    effect_snr: float | None = None  # of the outputs, when nothing else is quantized
    worst_row_snr: float | None = None  # accumulated
    worst_row: list[int] | None = None  # its place along all axes but the last
    top_agreement: float | None = None  # for an output, the share of rows whose top class is the reference's
    clipped: float | None  # a share, from 0 to 1
    range_used: float | None
    differing: float | None = None  # the share of indices or masks, which have no ratio
    # These three are measured against float16.
    headroom: float | None = None  # how many times its largest value can double; negative if it overflows
    subnormal: float | None = None  # the share of its non-zero values that are below the least normal number
    underflow: float | None = None  # and the share that round to 0
    cause: Cause | None = None
    explanation: str = ""
    inherits_from: int | None = None  # the `tensor` of the layer whose codes are to blame

    def __str__(self) -> str:
        return f"input {self.name!r}" if self.index is None else f"op {self.index} ({self.op})"

    @property
    def label(self) -> str:
        """Tells it from the layers of other signatures."""
        return f"{self}" if self.signature is None else f"{self} of signature {self.signature!r}"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def layer_of(side: Side, index: int, tally: Tally, signature: str | None) -> LayerError:
    task = side.producers.get(index)
    layer = LayerError(
        signature=signature,
        index=task.index if task else None,
        op=str(task.op) if task else "input",
        tensor=index,
        name=side.name(index),
        type=str(tally.operand.type),
        reads=[i for i in task.operator.inputs if i >= 0] if task else [],
        accumulated_snr=tally.accumulated_snr,
        own_snr=tally.own_snr,
        clipped=tally.clipped_share,
        range_used=tally.range_used,
        explanation=tally.why_not_compared or tally.own_gap,
    )
    if tally.why_not_compared:
        return layer
    if not is_real(tally.operand):
        layer.differing = tally.differing / max(tally.values, 1)
        layer.explanation = f"{tally.differing:,} of {tally.values:,} values differ"
    if worst := tally.rows.worst():
        layer.worst_row_snr, layer.worst_row = worst[0], list(worst[1])
    if tally.ranked:
        layer.top_agreement = tally.agreeing / tally.ranked
    return layer


def ranking(layers: Sequence[LayerError]) -> list[tuple[LayerError, LayerError]]:
    """Each operator that adds error, the worst first, with the layer at which that error shows most."""
    lossy = {(layer.signature, layer.tensor): layer for layer in layers if layer.cause}
    pairs = []
    for layer in lossy.values():
        origin = None if layer.inherits_from is None else lossy.get((layer.signature, layer.inherits_from))
        if origin is None:
            pairs.append((layer, layer))
        elif layer.effect_snr is not None and origin.effect_snr is not None:
            if layer.effect_snr < origin.effect_snr - _SAME_EFFECT:
                pairs.append((layer, layer))
        elif layer.effect_snr is not None or _own(layer) < _own(origin) - _NOTICEABLE:
            pairs.append((origin if origin.cause in (*FROM_CODES, "overflow") else layer, layer))
    places: dict[tuple[str | None, str], tuple[LayerError, LayerError]] = {}
    for layer, heir in sorted(pairs, key=lambda pair: (_effect(pair[1]), _own(pair[1]))):
        places.setdefault((layer.signature, str(layer)), (layer, heir))
    return list(places.values())


def _own(layer: LayerError) -> float:
    return math.inf if layer.own_snr is None else layer.own_snr


def _effect(layer: LayerError) -> float:
    return math.inf if layer.effect_snr is None else layer.effect_snr

"""The best-scoring boxes, without those that overlap a better one."""

import heapq

import numpy as np

from oneop.kernels.builtin import formula, prepare
from oneop.kernels.machine.limits import Limits, WorkBudget
from oneop.kernels.node import Node
from oneop.kernels.numerics.libm import c_function
from oneop.kernels.operand import Operand, require
from oneop.kernels.types import FLOAT32, INT32
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .suppression import Suppression

_INPUTS = ("boxes", "scores", "max_output_size", "iou_threshold", "score_threshold")
_EXAMPLE = "f32[6, 4], scores=f32[6], max_output_size=3, iou_threshold=0.5, score_threshold=0.0"


@dataclass(frozen=True)
class Selection:
    max_output_size: int
    boxes: Operand
    limits: Limits


class _Candidate:
    """Compares by score alone, which leaves ties to the heap: Python's breaks them as LiteRT's does."""

    def __init__(self, box: int, score: float) -> None:
        self.box, self.score = box, score
        self.decayed_by = 0  # how many of the kept boxes have lowered its score

    def __lt__(self, other: "_Candidate") -> bool:
        return self.score > other.score


@prepare(
    Op.NON_MAX_SUPPRESSION_V4,
    inputs=_INPUTS,
    outputs=("selected_indices", "valid_outputs"),
    operand_types={"max_output_size": INT32},
    example=_EXAMPLE,
)
@prepare(
    Op.NON_MAX_SUPPRESSION_V5,
    inputs=(*_INPUTS, "soft_nms_sigma"),
    outputs=("selected_indices", "selected_scores", "valid_outputs"),
    operand_types={"max_output_size": INT32},
    example=f"{_EXAMPLE}, soft_nms_sigma=0.5",
)
def non_max_suppression(node: Node) -> Selection:
    boxes, scores, max_size, *settings = node.inputs
    scores.require_rank(1)
    boxes.require_shape(scores.size, 4)
    for operand in (max_size, *settings):
        operand.require_rank(0)
    for operand in (scores, *settings):
        operand.require_type(Type.FLOAT32)
    lists = [Type.INT32, Type.FLOAT32] if node.op == Op.NON_MAX_SUPPRESSION_V5 else [Type.INT32]
    (limit,) = node.integers(max_size, outputs=[*lists, Type.INT32])
    require(limit >= 0, f"{max_size} must not be negative; got {limit}")
    for type in lists:
        node.output([limit], type)
    node.output((), Type.INT32)
    return Selection(limit, boxes, node.limits)


@formula(Op.NON_MAX_SUPPRESSION_V4, FLOAT32, outputs=2)
def hard_nms(
    plan: Selection,
    boxes: Array,
    scores: Array,
    max_size: Array,
    iou_threshold: Array,
    score_threshold: Array,
) -> tuple[Array, int]:
    indices, _, count = soft_nms(
        plan, boxes, scores, max_size, iou_threshold, score_threshold, sigma=np.zeros((), np.float32)
    )
    return indices, count


@formula(Op.NON_MAX_SUPPRESSION_V5, FLOAT32, outputs=3)
def soft_nms(
    plan: Selection,
    boxes: Array,
    scores: Array,
    max_size: Array,
    iou_threshold: Array,
    score_threshold: Array,
    sigma: Array,
) -> tuple[Array, Array, int]:
    """With a positive `sigma`, an overlap too small to suppress a box lowers its score instead."""
    require(not sigma < 0, f"soft_nms_sigma must not be negative; got {sigma}")
    queue: list[_Candidate] = []
    for box in np.flatnonzero(scores > score_threshold).tolist():
        heapq.heappush(queue, _Candidate(box, float(scores[box])))
    limit, wanted = plan.max_output_size, min(plan.max_output_size, len(queue))
    budget = WorkBudget(plan.limits, f"choosing {limit:,} of {plan.boxes}")
    suppression = Suppression(boxes, np.float32(iou_threshold), budget)
    kept, indices, final_scores = suppression.kept, np.zeros(limit, np.int32), np.zeros(limit, np.float32)
    while queue and len(kept) < wanted:
        best = heapq.heappop(queue)
        if suppression.is_suppressed[best.box]:
            continue
        before = best.score
        if sigma > 0:
            best.score = _decayed(before, suppression.overlaps(best.box, kept[best.decayed_by :]), sigma)
            best.decayed_by = len(kept)
        if best.score == before:
            indices[len(kept)], final_scores[len(kept)] = best.box, best.score
            suppression.keep(best.box)
        if best.score > score_threshold:  # even a kept box goes back, and is usually suppressed by itself
            heapq.heappush(queue, best)
    return indices, final_scores, len(kept)


def _decayed(score: float, overlaps: Array, sigma: Array) -> float:
    """A Gaussian weight for each overlap, applied from the latest to the earliest."""
    exponents = np.float32(-0.5) / sigma * overlaps * overlaps
    weights = c_function("expf")(exponents[::-1])
    return float(np.multiply.reduce(weights, initial=score))

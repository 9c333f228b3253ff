"""The last stage of an SSD detector: it decodes boxes against their anchors and picks the detections."""

from typing import Any

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.machine.limits import Limits, WorkBudget
from oneop.kernels.node import Node
from oneop.kernels.operand import KernelError, Operand, require
from oneop.kernels.steps import Steps
from oneop.kernels.types import FLOAT32, QUANTIZED
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .suppression import Suppression

DETECTION = "TFLite_Detection_PostProcess"
_TYPES = FLOAT32 | QUANTIZED
_SCALES = ("y_scale", "x_scale", "h_scale", "w_scale")
_ATTRIBUTES = {
    "num_classes": int,
    "max_detections": int,
    "max_classes_per_detection": int,
    "detections_per_class": int,
    "use_regular_nms": bool,
    "nms_score_threshold": float,
    "nms_iou_threshold": float,
    **dict.fromkeys(_SCALES, float),
}
_DEFAULTS = {
    "max_detections": 10,
    "max_classes_per_detection": 1,
    "nms_score_threshold": 0.0,
    "nms_iou_threshold": 0.5,
    **dict(zip(_SCALES, (10.0, 10.0, 5.0, 5.0), strict=True)),
}


@dataclass(frozen=True, eq=False)
class Detection:
    encodings: Operand
    scores: Operand
    anchors: Operand
    classes: int
    max_detections: int
    classes_per_detection: int
    detections_per_class: int
    is_per_class: bool  # boxes of different classes do not suppress each other
    score_threshold: np.float32
    iou_threshold: np.float32
    scales: Array
    limits: Limits


@prepare(
    DETECTION,
    inputs=("box_encodings", "class_predictions", "anchors"),
    outputs=("detection_boxes", "detection_classes", "detection_scores", "num_detections"),
    attributes=_ATTRIBUTES,
    defaults=_DEFAULTS,
    operand_types={"anchors": "box_encodings"},
    example="f32[1, 6, 4], class_predictions=f32[1, 6, 3], anchors=f32[6, 4], num_classes=2",
)
def detection(node: Node) -> Detection:
    encodings, scores, anchors = node.inputs
    for operand in node.inputs:
        operand.require_type(*_TYPES)
    encodings.require_rank(3)
    batch, count, coordinates = encodings.shape
    require(batch == 1 and coordinates >= 4, f"{encodings} must have shape [1, boxes, 4 or more]")
    plan = _plan(node)
    require(
        scores.shape in ((1, count, plan.classes), (1, count, plan.classes + 1)),
        f"{scores} must have shape [1, {count}, {plan.classes}], or one more class for the background",
    )
    require(
        anchors.shape[1:] == (4,) and anchors.shape[0] >= count, f"{anchors} must have shape [{count}, 4]"
    )
    slots = plan.max_detections * plan.classes_per_detection
    for shape in ((1, slots, 4), (1, slots), (1, slots), (1,)):
        node.output(shape, Type.FLOAT32)
    return plan


def _plan(node: Node) -> Detection:
    (encodings, scores, anchors), attributes = node.inputs, node.attributes

    def number(name: str, default: float = 0) -> Any:
        value = default if attributes.get(name) is None else attributes[name]
        require(isinstance(value, int | float), f"{name} must be a number; got {value!r:.40}")
        return value

    def count(name: str, least: int, default: int = 0) -> int:
        value = number(name, default)
        require(least <= value < 2**31, f"{name} must be {least} or more, within 32 bits; got {value}")
        return int(value)

    is_per_class, overlap = bool(number("use_regular_nms")), np.float32(number("nms_iou_threshold"))
    require(0 < overlap <= 1, f"nms_iou_threshold must be above 0 and at most 1; got {overlap}")
    return Detection(
        encodings=encodings,
        scores=scores,
        anchors=anchors,
        classes=count("num_classes", 1),
        max_detections=count("max_detections", 1 if is_per_class else 0),
        classes_per_detection=count("max_classes_per_detection", 1),
        detections_per_class=count("detections_per_class", 1, default=100) if is_per_class else 0,
        is_per_class=is_per_class,
        score_threshold=np.float32(number("nms_score_threshold")),
        iou_threshold=overlap,
        scales=np.array([number(name) for name in _SCALES], np.float32),
        limits=node.limits,
    )


@kernel(DETECTION, _TYPES)
def detect(plan: Detection, *arrays: Array) -> Steps:
    out_boxes, out_classes, out_scores, out_count = outputs = arrays[3:]

    def run() -> None:
        encodings, scores, anchors = map(_dequantized, (plan.encodings, plan.scores, plan.anchors), arrays)
        boxes, scores = _decoded(plan, encodings[0], anchors), scores[0, :, -plan.classes :]
        choose = _per_class if plan.is_per_class else _by_best_class
        budget = WorkBudget(plan.limits, f"choosing among the boxes of {plan.scores}")
        chosen, classes = choose(plan, boxes, scores, budget)
        # Each box has room for `classes_per_detection` rows, but per-class results are packed.
        room = 1 if plan.is_per_class else plan.classes_per_detection
        slots = np.arange(len(chosen))[:, None] * room + np.arange(classes.shape[1])
        for out in outputs:
            out.fill(0)
        out_boxes[0, slots] = boxes[chosen, None]
        out_classes[0, slots] = classes
        out_scores[0, slots] = scores[chosen[:, None], classes]
        out_count[0] = len(chosen)

    return [run]


def _dequantized(operand: Operand, array: Array) -> Array:
    if operand.type == Type.FLOAT32:
        return array
    return np.asarray((array.astype(np.float32) - operand.zero_point) * np.float32(operand.scale))


def _decoded(plan: Detection, encodings: Array, anchors: Array) -> Array:
    """Corners, from offsets and log-ratios relative to each anchor's centre and size."""
    relative = encodings[:, :4].astype(np.float64) / plan.scales
    anchor_centres, anchor_sizes = np.hsplit(anchors[: len(encodings)], 2)
    centres = (relative[:, :2] * anchor_sizes + anchor_centres).astype(np.float32)
    halves = (0.5 * np.exp(relative[:, 2:]) * anchor_sizes).astype(np.float32)
    starts, ends = centres - halves, centres + halves
    if (inverted := np.flatnonzero((starts > ends).any(1))).size:
        box = inverted[0]
        raise KernelError(f"anchor {box} of {plan.anchors} has the negative size {anchor_sizes[box]}")
    return np.hstack([starts, ends])


def _by_best_class(plan: Detection, boxes: Array, scores: Array, budget: WorkBudget) -> tuple[Array, Array]:
    """The chosen boxes, and a row of the best classes for each."""
    chosen = _survivors(plan, boxes, np.fmax.reduce(scores, 1), plan.max_detections, budget)
    return chosen, _best_first(scores[chosen])[:, : plan.classes_per_detection]


def _per_class(plan: Detection, boxes: Array, scores: Array, budget: WorkBudget) -> tuple[Array, Array]:
    """The chosen boxes, which may repeat, and a row of one class for each."""
    limit = min(plan.detections_per_class, plan.max_detections)
    present = np.flatnonzero((scores >= plan.score_threshold).any(0))
    pairs = [
        (box, label) for label in present for box in _survivors(plan, boxes, scores[:, label], limit, budget)
    ]
    chosen, classes = np.array(pairs, np.intp).reshape(-1, 2).T
    best = _best_first(scores[chosen, classes])[: plan.max_detections]
    return chosen[best], classes[best, None]


def _survivors(plan: Detection, boxes: Array, scores: Array, limit: int, budget: WorkBudget) -> Array:
    candidates = np.flatnonzero(scores >= plan.score_threshold)
    candidates = candidates[_best_first(scores[candidates])]
    # Here an overlap must exceed the threshold, not just reach it.
    suppression = Suppression(boxes[candidates], np.nextafter(plan.iou_threshold, np.float32(2)), budget)
    while len(suppression.kept) < limit and not suppression.is_suppressed.all():
        best = int(suppression.is_suppressed.argmin())
        suppression.keep(best)
        suppression.is_suppressed[best] = True
    return np.asarray(candidates[suppression.kept])


def _best_first(scores: Array) -> Array:
    return np.argsort(-scores, kind="stable")

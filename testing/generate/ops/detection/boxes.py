"""Generators for the operators that pick boxes."""

import numpy as np

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, f32, u8
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator


@generator((Op.NON_MAX_SUPPRESSION_V4, Op.NON_MAX_SUPPRESSION_V5), f32)
def non_max_suppression(d: Draw, op: Op, t: Spec) -> Recipe:
    count = d.size("count", most=300)
    boxes, scores = d.values(t[count, 4], 0, 6), d.values(t[count], -0.25, 1)
    if d.aims_at_ties:  # equal scores, overlaps on the threshold, and boxes without area
        boxes, scores = np.round(boxes), np.round(scores * 4) / 4
    settings = [d.size("most_boxes", 20, 300), d.choice(0.5, 0.25, 0.0, 1.0), d.choice(0.0, 0.25, -1.0)]
    sigma = [d.choice(0.0, 0.5, 0.1)] if op == Op.NON_MAX_SUPPRESSION_V5 else []
    return d.recipe(op, t[count, 4], t[count], *settings, *sigma, inputs=[boxes, scores])


@generator("TFLite_Detection_PostProcess", f32, u8)
def detection(d: Draw, op: str, t: Spec) -> Recipe:
    # A uint8 anchor cannot lie far enough out for more than 7 detections.
    most, classes = (
        d.size("max_detections", 5, 33 if t.type == f32.type else 7),
        d.size("num_classes", 6, 130),
    )
    count, is_per_class = d.size("count", 30, 1100, least=most), d.flag("use_regular_nms")
    encodings = d.quantized(t, 1 / 64)[1, count, d.choice(4, 6)]
    scores = d.quantized(t, 1 / 256)[1, count, classes + d.integer(0, 1)]
    # LiteRT's fast mode leaves spare slots unwritten, so some anchors lie far enough apart to fill them all.
    anchors = d.rng.uniform(0.25, 1, (count, 4))
    anchors[:most, 0] += 8 * np.arange(most)
    stored = t if t.type == f32.type else t.quantized(0.25)
    return d.recipe(
        op,
        encodings,
        scores,
        stored.constant(anchors),
        num_classes=classes,
        max_detections=most,
        use_regular_nms=is_per_class,
        detections_per_class=d.size("detections_per_class", 4, 4),
        nms_iou_threshold=d.number("nms_iou_threshold", 0.5, 0.125),
        nms_score_threshold=d.choice(0.0, 0.5) if is_per_class else -8.0,
    )

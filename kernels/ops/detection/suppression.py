"""Greedy selection of boxes that do not overlap much. A box is `[top, left, bottom, right]` in float32."""

import numpy as np

from oneop.kernels.machine.limits import WorkBudget
from oneop.schema.values import Array


class Suppression:
    """Keeping a box suppresses every box whose overlap with it reaches the threshold."""

    def __init__(self, boxes: Array, threshold: np.float32, budget: WorkBudget) -> None:
        corners = boxes.T.copy()  # NumPy is slow on rows of two
        self._starts, self._ends = np.minimum(corners[:2], corners[2:]), np.maximum(corners[:2], corners[2:])
        self._areas = _area(self._ends - self._starts)
        self._threshold, self._budget = threshold, budget
        self.kept: list[int] = []
        self.is_suppressed = np.zeros(len(boxes), bool)

    def overlaps(self, box: int, others: list[int] | slice) -> Array:
        """Intersection over union. A box without area overlaps nothing, not even itself."""
        starts = np.maximum(self._starts[:, box, None], self._starts[:, others])
        ends = np.minimum(self._ends[:, box, None], self._ends[:, others])
        shared = _area(np.maximum(ends - starts, 0))
        area, areas = self._areas[box], self._areas[others]
        self._budget.charge(values=24 * len(areas), turns=2)
        return np.where((area <= 0) | (areas <= 0), 0, shared / (area + areas - shared))

    def keep(self, box: int) -> None:
        self.kept.append(box)
        self.is_suppressed |= self.overlaps(box, slice(None)) >= self._threshold


def _area(sides: Array) -> Array:
    return np.asarray(sides[0] * sides[1])

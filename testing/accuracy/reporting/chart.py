"""Lays out the chart of signal-to-noise ratios. The markup is in report.html.jinja."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from oneop.testing.accuracy.layers import LayerError

_CEILING = 100  # dB; the rounding of float32 lies above, and would flatten the rest
_FLOOR = -40


@dataclass(frozen=True)
class Chart:
    low: int
    high: int
    top: int = 12
    bottom: int = 250

    @property
    def ticks(self) -> range:
        return range(self.low, self.high + 1, 10)

    def y(self, snr: float) -> float:
        """A ratio that is off the scale is drawn at its edge."""
        share = (min(max(snr, self.low), self.high) - self.low) / (self.high - self.low)
        return round(self.bottom - share * (self.bottom - self.top), 1)


def chart_of(layers: Sequence[LayerError]) -> Chart:
    ratios = [snr for layer in layers for snr in (layer.own_snr, layer.accumulated_snr) if snr is not None]
    shown = [max(snr, _FLOOR) for snr in ratios if snr < _CEILING]
    low, high = min([0, *shown]), max([10, *shown])
    return Chart(10 * math.floor(low / 10), 10 * math.floor(high / 10) + 10)

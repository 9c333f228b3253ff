"""The charts of a comparison's page. The markup is in report.html.jinja."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from oneop.testing.reports.pages import render_page

from .finding import FARTHEST, Finding


class Bar(NamedTuple):
    label: str
    value: float
    status: str
    tooltip: str


def render(
    title: str, status: str, summary: Sequence[str], signatures: Sequence[tuple[Finding, Sequence[Finding]]]
) -> str:
    return render_page(
        "comparing/report.html.jinja",
        title=title,
        status=status,
        summary=summary,
        signatures=signatures,
        charts=_charts,
        histogram=_histogram,
        tallest=_tallest,
    )


def _charts(operators: Sequence[Finding]) -> dict[str, list[Bar]]:
    """The bars of each chart, by its caption."""
    shares = [_bar(f, 100 * f.values_differing / max(f.values, 1)) for f in operators]
    charts = {"Values that differ (%), by operator": shares}
    for is_float, unit in ((False, "steps"), (True, "floats")):
        if any(f.largest and f.is_float == is_float for f in operators):
            bars = [_bar(f, f.largest if f.is_float == is_float else 0) for f in operators]
            charts[f"Largest difference ({unit}), by operator"] = bars
    return charts


def _bar(finding: Finding, value: float) -> Bar:
    return Bar(str(finding.index), value, finding.status, f"{finding}: {finding.note or finding.extent}")


def _histogram(finding: Finding) -> list[Bar]:
    counts = finding.histogram
    if finding.is_float:
        labels = {key: f"1e{key}" for key in range(min(counts, default=0) - 1, max(counts, default=0) + 2)}
    else:
        reach = max([2, *map(abs, counts)])
        labels = {key: f"{key:+}" if key else "0" for key in range(-reach, reach + 1)}
    bars = []
    for key, number in labels.items():
        label = {FARTHEST: "≥", -FARTHEST: "≤"}.get(key, "") + number
        bars.append(Bar(label, counts[key], "differs", f"{label}: {counts[key]:,} values"))
    return bars


def _tallest(bars: Sequence[Bar]) -> float:
    return float(max((bar.value for bar in bars if math.isfinite(bar.value)), default=0) or 1)

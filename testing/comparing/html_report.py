"""The charts and tables of a comparison's page. The markup is in report.html.jinja."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from oneop.testing.reports.pages import render_page
from oneop.testing.reports.tables import Cell, Row, Table

from .finding import FARTHEST, Finding

_HEADERS = ("#", "operator", "result", "differing", "values", "largest", "rule")


class Bar(NamedTuple):
    label: str
    value: float
    status: str
    tooltip: str
    row: str = ""  # the id that it leads to


def render(
    title: str, status: str, summary: Sequence[str], signatures: Sequence[tuple[Finding, Sequence[Finding]]]
) -> str:
    findings = [finding for _, operators in signatures for finding in operators]
    links = {str(finding): f"row-{position}" for position, finding in enumerate(findings)}
    return render_page(
        "comparing/report.html.jinja",
        title=title,
        status=status,
        summary=summary,
        signatures=signatures,
        links=links,
        charts=lambda operators: _charts(operators, links),
        table_of=lambda operators: Table(_HEADERS, [_row(x, links[str(x)]) for x in operators]),
        histogram=_histogram,
        tallest=_tallest,
    )


def _row(finding: Finding, row_id: str) -> Row:
    counts = [Cell(f"{count:,}", value=count) for count in (finding.values_differing, finding.values)]
    figures = [*counts, Cell(finding.distance, value=finding.largest)] if finding.runs else [Cell()] * 3
    cells = [
        Cell(str(finding.index), value=finding.index),
        Cell(finding.op),
        Cell(finding.status, finding.note, is_status=True),
        *figures,
        Cell(finding.rule_names),
    ]
    return Row(row_id, cells, finding.status, finding.name)


def _charts(operators: Sequence[Finding], links: Mapping[str, str]) -> dict[str, list[Bar]]:
    """The bars of each chart, by its caption."""
    shares = [_bar(f, 100 * f.values_differing / max(f.values, 1), links) for f in operators]
    charts = {"Values that differ (%), by operator": shares}
    for is_float, unit in ((False, "steps"), (True, "floats")):
        if any(f.largest and f.is_float == is_float for f in operators):
            bars = [_bar(f, f.largest if f.is_float == is_float else 0, links) for f in operators]
            charts[f"Largest difference ({unit}), by operator"] = bars
    return charts


def _bar(finding: Finding, value: float, links: Mapping[str, str]) -> Bar:
    tooltip = f"{finding}: {finding.note or finding.extent}"
    return Bar(str(finding.index), value, finding.status, tooltip, links[str(finding)])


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

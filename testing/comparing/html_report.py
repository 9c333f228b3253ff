"""A comparison as one HTML page, with no script and nothing to fetch."""

import math
from collections.abc import Sequence
from html import escape

from .findings import FARTHEST, Diff, Finding

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --equal: #2e8b57; --differs: #d1495b; --failed: #c77700;
        --skipped: #888 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1000px; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; overflow-wrap: anywhere } h2 { font-size: 1.1rem; margin-top: 2rem }
p { margin: .2rem 0 } .dim { opacity: .7; font-size: .85rem; overflow-wrap: anywhere }
.summary { border-left: 4px solid var(--status); padding: .3rem 1rem; background: #8881 }
.equal { --status: var(--equal) } .differs { --status: var(--differs) } .skipped { --status: var(--skipped) }
.failed, .incomplete { --status: var(--failed) }
svg { width: 100%; display: block } svg text { font-size: 11px; fill: currentColor }
svg rect { fill: var(--status) } svg line { stroke: var(--line) }
table { border-collapse: collapse; width: 100% } b { color: var(--status) }
th, td { text-align: left; padding: .3rem .6rem; border-bottom: 1px solid var(--line); vertical-align: top }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
.cards { display: grid; grid-template-columns: repeat(auto-fill, minmax(290px, 1fr)); gap: 1rem }
.cards section { border: 1px solid var(--line); border-radius: 6px; padding: .6rem .8rem }
"""
Bar = tuple[str, float, str, str]  # label, height, status, tooltip


def render(diff: Diff) -> str:
    title = f"{_text(diff.model)} against {_text(diff.against)}"
    summary = "".join(f"<p>{_text(line)}</p>" for line in diff.summary())
    shares = [_bar(f, 100 * f.values_differing / max(f.values, 1)) for f in diff.operators]
    charts = [("Values that differ (%), by operator", shares)]
    for is_float, unit in ((False, "steps"), (True, "floats")):
        if any(f.largest and f.is_float == is_float for f in diff.operators):
            bars = [_bar(f, f.largest if f.is_float == is_float else 0) for f in diff.operators]
            charts.append((f"Largest difference ({unit}), by operator", bars))
    figures = "".join(f"<h2>{caption}</h2>{_chart(bars, 1000, 170)}" for caption, bars in charts)
    cards = "".join(_card(f) for f in (*diff.operators, diff.outputs) if f.status == "differs")
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title><style>{_STYLE}</style>
<h1>{title}</h1><div class="summary {diff.status}">{summary}</div>
{figures}
{cards and f'<h2>How the differences are spread</h2><div class="cards">{cards}</div>'}
<h2>Operators, each run alone on the same inputs</h2>
<table><tr><th class="number">#<th>Operator<th>Result<th class="number">Differing<th class="number">Values
<th class="number">Largest<th>Rule</tr>
{"".join(map(_row, diff.operators))}</table></html>
"""


def _text(text: object) -> str:
    return escape("".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text)))


def _bar(finding: Finding, height: float) -> Bar:
    return str(finding.index), height, finding.status, f"{finding}: {finding.note or finding.extent}"


def _row(f: Finding) -> str:
    numbers = (f"{f.values_differing:,}", f"{f.values:,}", f.distance) if f.runs else ("",) * 3
    cells = "".join(f'<td class="number">{number}' for number in numbers)
    return (
        f'<tr class="{f.status}"><td class="number">{f.index}'
        f'<td>{_text(f.op)}<p class="dim">{_text(f.name[:80])}</p>'
        f'<td><b>{f.status}</b><p class="dim">{_text(f.note)}</p>{cells}<td>{f.rule_names}</tr>\n'
    )


def _card(f: Finding) -> str:
    reach = max([2, *map(abs, f.histogram)])
    keys = range(min(f.histogram, default=0) - 1, max(f.histogram, default=0) + 2)
    bars = []
    for key in keys if f.is_float else range(-reach, reach + 1):
        number = f"1e{key}" if f.is_float else f"{key:+}" if key else "0"
        label = {FARTHEST: "≥", -FARTHEST: "≤"}.get(key, "") + number
        bars.append((label, float(f.histogram[key]), "differs", f"{label}: {f.histogram[key]:,} values"))
    axis = "Values by distance" if f.is_float else "Values by theirs less ours, in steps"
    lines = [f.extent, *([] if f.index is None or f.is_float else [f.cause])]
    return (
        f'<section class="differs"><b>{_text(f)}</b>{_chart(bars, 290, 130)}<p class="dim">{axis}</p>'
        + "".join(f"<p>{_text(line)}</p>" for line in lines)
        + "</section>"
    )


def _chart(bars: Sequence[Bar], width: int, height: int) -> str:
    left, top, floor = 52, 10, height - 22
    tallest = max((bar[1] for bar in bars if math.isfinite(bar[1])), default=0) or 1
    pitch = (width - left) / max(len(bars), 1)
    thickness = min(pitch * 0.8, 48)
    parts = []
    for value, y in ((0, floor), (tallest, top)):
        parts.append(f'<line x1="{left}" x2="{width}" y1="{y}" y2="{y}"/>')
        label = f"{value:,.0f}" if 100 <= value < 1e6 else f"{value:.3g}"
        parts.append(f'<text x="{left - 6}" y="{y + 4}" text-anchor="end">{label}</text>')
    for k, (label, value, status, tooltip) in enumerate(bars):
        middle = left + (k + 0.5) * pitch
        size = max(min(value / tallest, 1) * (floor - top), 2)  # so that an equal operator shows as a mark
        if value or status != "differs":
            parts.append(
                f'<rect class="{status}" x="{middle - thickness / 2:.1f}" y="{floor - size:.1f}" '
                f'width="{thickness:.1f}" height="{size:.1f}"><title>{_text(tooltip)}</title></rect>'
            )
        if k % math.ceil(26 / pitch) == 0:
            parts.append(f'<text x="{middle:.1f}" y="{height - 6}" text-anchor="middle">{label}</text>')
    return f'<svg viewBox="0 0 {width} {height}" role="img">{"".join(parts)}</svg>'

"""What `quantization_error` found, as text, as JSON's types and as a page."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from oneop.testing.reports.pages import render_page

from .causes import FROM_CODES
from .chart import chart_of
from .layers import LayerError

Status = Literal["measured", "incomplete", "unrelated"]
_NAMED = 5  # of the worst layers, in a summary
_NOTICEABLE = 1  # dB
_LISTED = 4  # outputs of each signature
HEADERS = (
    "#",
    "operator",
    "type",
    "own dB",
    "accumulated dB",
    "clipped",
    "range used",
    "matched by",
    "cause",
)


@dataclass
class Section:
    """One signature."""

    signature: str | None
    runs: int
    random_runs: int
    constant_operators: int  # they get no row
    layers: list[LayerError]
    outputs: list[LayerError]
    gaps: list[str]
    is_unrelated: bool


@dataclass
class QuantizationReport:
    model: str
    against: str
    sections: list[Section]
    notes: list[str]
    missed_signatures: list[str]  # each with its reason
    ran_every_signature: bool  # that was asked for

    @property
    def layers(self) -> list[LayerError]:
        """In the model's order, one signature after another."""
        return [layer for section in self.sections for layer in section.layers]

    @property
    def outputs(self) -> list[LayerError]:
        return [layer for section in self.sections for layer in section.outputs]

    @property
    def worst(self) -> list[LayerError]:
        """The layers that add error, by the lowest own ratio among each and those that inherit from it."""
        return [layer for layer, _ in self._ranking()]

    @property
    def status(self) -> Status:
        """It is incomplete if a signature could not be run, or an output could not be compared."""
        if any(section.is_unrelated for section in self.sections):
            return "unrelated"
        has_outputs = all(x.accumulated_snr is not None or x.differing is not None for x in self.outputs)
        return "measured" if self.outputs and has_outputs and self.ran_every_signature else "incomplete"

    def _ranking(self) -> list[tuple[LayerError, LayerError]]:
        """Each layer that adds error, with the layer at which that error shows most."""
        lossy = {(layer.signature, layer.tensor): layer for layer in self.layers if layer.cause}
        pairs = []
        for layer in lossy.values():
            origin = (
                None if layer.inherits_from is None else lossy.get((layer.signature, layer.inherits_from))
            )
            if origin is None:
                pairs.append((layer, layer))
            elif _own(layer) < _own(origin) - _NOTICEABLE:
                pairs.append((origin if origin.cause in FROM_CODES else layer, layer))
        ranking: dict[tuple[str | None, str], tuple[LayerError, LayerError]] = {}
        for layer, heir in sorted(pairs, key=lambda pair: _own(pair[1])):
            ranking.setdefault((layer.signature, str(layer)), (layer, heir))  # one place for each operator
        return list(ranking.values())

    def not_compared(self) -> list[str]:
        gaps = [f"{_prefix(section)}{gap}" for section in self.sections for gap in section.gaps]
        return gaps + self.missed_signatures

    def summary(self) -> list[str]:
        matches = Counter(layer.matched_by for layer in self.layers)
        found = ", ".join(f"{count:,} by {how}" for how, count in matches.items() if how) or "none"
        runs = self.sections[0].runs
        lines = [
            f"Against {self.against}, in {runs:,} run{'s' * (runs != 1)}: "
            f"of {len(self.layers):,} tensors, matched {found}"
            + (f"; {matches[None]:,} found no partner." if matches[None] else ".")
        ]
        if self.status == "unrelated":
            lines.append("These do not look like two forms of one model: their weights or operators differ.")
        lines += [f"{note}." for note in self.notes]
        lines += [_outputs(section) for section in self.sections if section.outputs]
        if ranking := self._ranking():
            lines.append("The worst layers, by their own error:")
            lines += [_ranked(place, *pair) for place, pair in enumerate(ranking[:_NAMED], 1)]
        elif self.status == "measured" and any(layer.own_snr is not None for layer in self.layers):
            lines.append("No operator that was measured alone adds any error.")
        if count := sum(section.constant_operators for section in self.sections):
            lines.append(
                f"Operators on constants alone ({count:,}) count with those that read their results."
            )
        lines += [f"Not compared: {gap}." for gap in self.not_compared()]
        if drawn := [section for section in self.sections if section.random_runs]:
            keys = ", ".join(repr(section.signature) for section in drawn)
            where = f" of signature {keys}" if len(drawn) < len(self.sections) else ""
            lines.append(f"Inputs{where} were random. Real ones may rank the layers differently.")
        return lines

    def __str__(self) -> str:
        return "\n".join(self.summary())

    def to_dict(self) -> dict[str, Any]:
        positions = {id(layer): position for position, layer in enumerate(self.layers)}
        return {
            "model": self.model,
            "against": self.against,
            "status": self.status,
            "signatures": [
                {"key": x.signature, "runs": x.runs, "random_runs": x.random_runs} for x in self.sections
            ],
            "layers": [layer.to_dict() for layer in self.layers],
            "outputs": [positions[id(layer)] for layer in self.outputs],
            "worst": [positions[id(layer)] for layer in self.worst],
            "notes": self.notes,
            "not_compared": self.not_compared(),
        }

    def to_html(self) -> str:
        """One page that needs no other file."""
        return render_page(
            "accuracy/report.html.jinja",
            title=f"{self.model} against {self.against}",
            status=self.status,
            summary=self.summary(),
            links={},
            sections=self.sections,
            worst=self.worst[:_NAMED],
            headers=HEADERS,
            cells=cells,
            chart_of=chart_of,
        )


def cells(layer: LayerError) -> list[str]:
    """A layer's row in a table, under `HEADERS`."""
    return [
        "" if layer.index is None else str(layer.index),
        layer.op,
        layer.type,
        _decibels(layer.own_snr),
        _decibels(layer.accumulated_snr),
        _percent(layer.clipped),
        _percent(layer.range_used),
        layer.matched_by or "no partner",
        layer.cause or (layer.explanation if layer.matched_by else ""),
    ]


def _own(layer: LayerError) -> float:
    return math.inf if layer.own_snr is None else layer.own_snr


def _decibels(snr: float | None, unit: str = "") -> str:
    return "" if snr is None else "exact" if snr == math.inf else f"{snr:.1f}{unit}"


def _percent(share: float | None) -> str:
    return "" if share is None else "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _prefix(part: Section | LayerError) -> str:
    return "" if part.signature is None else f"in signature {part.signature!r}, "


def _outputs(section: Section) -> str:
    """The worst come first."""
    outputs = sorted(
        section.outputs, key=lambda x: -math.inf if x.accumulated_snr is None else x.accumulated_snr
    )
    figures = [
        f"{x.name!r}: {_decibels(x.accumulated_snr, ' dB') or x.explanation}" for x in outputs[:_LISTED]
    ]
    more = f"; and {len(outputs) - _LISTED:,} more" if len(outputs) > _LISTED else ""
    where = "" if section.signature is None else f" of signature {section.signature!r}"
    return f"Output{'s' * (len(outputs) > 1)}{where}: {'; '.join(figures)}{more}."


def _ranked(place: int, layer: LayerError, heir: LayerError) -> str:
    where = "" if layer.signature is None else f" of signature {layer.signature!r}"
    later = "" if heir is layer else f", which leaves {heir} {_decibels(heir.own_snr, ' dB')}"
    return f"  {place}. {layer}{where}, {_decibels(layer.own_snr, ' dB')}{later}: {layer.explanation}."

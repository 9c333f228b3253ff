"""The columns of the table of layers, which the terminal and the page share."""

import math
from collections.abc import Callable

from oneop.testing.accuracy.layers import LayerError
from oneop.testing.reports.tables import Cell

Columns = dict[str, Callable[[LayerError], Cell]]  # by header


def in_decibels(snr: float | None, unit: str = " dB") -> str:
    return "" if snr is None else "exact" if snr == math.inf else f"{snr:.1f}{unit}"


def in_percent(share: float | None) -> str:
    if share is None:
        return ""
    return "<0.1%" if 0 < share < 0.001 else ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def _ratio(snr: float | None) -> Cell:
    return Cell(in_decibels(snr, ""), value=snr)


def _share(share: float | None) -> Cell:
    return Cell(in_percent(share), value=share)


def _cause(layer: LayerError) -> Cell:
    return (
        Cell(layer.cause, layer.explanation, is_status=True) if layer.cause else Cell(note=layer.explanation)
    )


_FIRST: Columns = {
    "#": lambda x: Cell("" if x.index is None else str(x.index), value=-1 if x.index is None else x.index),
    "operator": lambda x: Cell(x.op),
}
_ERRORS: Columns = {
    "own dB": lambda x: _ratio(x.own_snr),
    "accumulated dB": lambda x: _ratio(x.accumulated_snr),
    "worst row dB": lambda x: _ratio(x.worst_row_snr),
}
QUANTIZED: Columns = {
    **_FIRST,
    "type": lambda x: Cell(x.type),
    "effect dB": lambda x: _ratio(x.effect_snr),
    **_ERRORS,
    "clipped": lambda x: _share(x.clipped),
    "range used": lambda x: _share(x.range_used),
    "matched by": lambda x: Cell(x.matched_by or "no partner"),
    "cause": _cause,
}
FLOAT16: Columns = {
    **_FIRST,
    "headroom bits": lambda x: Cell("" if x.headroom is None else f"{x.headroom:.1f}", value=x.headroom),
    "subnormal": lambda x: _share(x.subnormal),
    "underflow": lambda x: _share(x.underflow),
    **_ERRORS,
    "cause": _cause,
}

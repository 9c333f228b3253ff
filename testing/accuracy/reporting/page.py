"""The tables and links of a report's page. The markup is in report.html.jinja."""

from typing import TYPE_CHECKING

from oneop.testing.accuracy.fixing.fix import Fix
from oneop.testing.accuracy.layers import LayerError
from oneop.testing.reports.pages import render_page
from oneop.testing.reports.tables import Cell, Row, Table

from .chart import chart_of
from .columns import FLOAT16, QUANTIZED, in_decibels
from .summary import NAMED

if TYPE_CHECKING:
    from .report import QuantizationReport, Section

_FIX_HEADERS = ("#", "operator", "step", "move to", "output dB after the step")


def render(report: "QuantizationReport") -> str:
    columns = {
        header: cell
        for k, (header, cell) in enumerate((FLOAT16 if report.is_float16 else QUANTIZED).items())
        if k <= Table.name_column or any(x.text or x.note for x in map(cell, report.layers))
    }
    ids = {id(layer): f"row-{position}" for position, layer in enumerate(report.layers)}
    marked = {id(layer) for layer in report.overflows or report.worst[:NAMED]}

    def row(layer: LayerError) -> Row:
        is_blameless = layer.cause == "inherited" or layer.accumulated_snr is None
        status = "worst" if id(layer) in marked else "other" if is_blameless else "own"
        return Row(ids[id(layer)], [cell(layer) for cell in columns.values()], status, layer.name)

    def table_of(section: "Section") -> Table:
        return Table(list(columns), list(map(row, section.layers)))

    links = {layer.label: ids[id(layer)] for layer in reversed(report.layers)}
    return render_page(
        "accuracy/reporting/report.html.jinja",
        title=f"{report.model} against {report.against}",
        status=report.status,
        summary=report.summary(),
        links=links | {repr(layer.name): ids[id(layer)] for layer in report.outputs},
        sections=report.sections,
        table_of=table_of,
        fix_table=_fix_table,
        chart_of=chart_of,
        in_decibels=in_decibels,
    )


def _fix_table(fix: Fix, section: int) -> Table:
    rows = [
        Row(
            f"fix-{section}-{move.index}",
            [
                Cell(str(move.index), value=move.index),
                Cell(move.op),
                Cell(str(number), value=number),
                Cell(move.precision),
                Cell(in_decibels(step.snr, ""), value=step.snr),
            ],
            name=move.name,
        )
        for number, step in enumerate(fix.steps, 1)
        for move in step.moves
    ]
    return Table(_FIX_HEADERS, rows)

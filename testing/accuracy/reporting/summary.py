"""The sentences of a report."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from oneop.schema.wording import counted
from oneop.testing.accuracy.fixing.fix import Fix, FixStep, Move
from oneop.testing.accuracy.layers import LayerError, ranking

from .columns import in_decibels, in_percent

if TYPE_CHECKING:
    from .report import QuantizationReport, Section

NAMED = 5  # of the worst layers
_LISTED = 4  # outputs of each signature
_NUMBERED = 6  # operators of one step
_NOTABLE_FALL = 3  # dB
_NEGLIGIBLE = 100  # dB; the rounding of float32
_NOT_MODELLED = (
    "Not modelled: rounding inside an operator, whose sums stay float32; fused operators; subnormals that "
    "are flushed to 0; hardware that saturates; and a delegate's own approximations."
)


def summary_of(report: "QuantizationReport") -> list[str]:
    lines = [*_verdict(report), *(_outputs(section) for section in report.sections if section.outputs)]
    lines += [f"{note}." for note in report.notes]
    lines += [line for section in report.sections for line in _fix(section)]
    lines += _worst(report)
    if not report.overflows:
        lines += _falls(report.layers)
    lines.append(_totals(report))
    if count := sum(section.constant_operators for section in report.sections):
        lines.append(f"Operators on constants alone ({count:,}) count with those that read their results.")
    lines += [f"Not compared: {gap}." for gap in report.not_compared()]
    if drawn := [section for section in report.sections if section.random_runs]:
        keys = ", ".join(repr(section.signature) for section in drawn)
        where = f" of signature {keys}" if len(drawn) < len(report.sections) else ""
        risk = "overflow where these do not" if report.is_float16 else "rank the layers differently"
        lines.append(f"Inputs{where} were random. Real ones may {risk}.")
    return lines + [_NOT_MODELLED] * report.is_float16


def _verdict(report: "QuantizationReport") -> Iterator[str]:
    if report.status == "unrelated":
        yield "These do not look like two forms of one model: their weights or operators differ."
    if report.overflows:
        yield from _overflows(report)
    elif report.is_float16:
        rooms = [(x.headroom, x.label) for x in report.layers if x.headroom is not None]
        least = " The least headroom is {:.1f} bits, at {}.".format(*min(rooms)) if rooms else ""
        scope = "" if report.ran_every_signature else " in the signatures that ran"
        yield f"Nothing overflows in float16{scope}.{least}"
    if report.min_snr is not None:
        least = f"{report.min_snr:g} dB"
        for x in report.below[:_LISTED]:
            yield f"Output {x.name!r} has {in_decibels(x.accumulated_snr)}, below the {least} required."
        if ungated := [repr(x.name) for x in report.outputs if x.accumulated_snr is None]:
            yield f"Not held to {least}, for want of a ratio: {', '.join(ungated[:_LISTED])}."
        if missing := [repr(name) for section in report.sections for name in section.missing_outputs]:
            yield f"Not held to {least}, as the model does not give them: {', '.join(missing[:_LISTED])}."


def _overflows(report: "QuantizationReport") -> Iterator[str]:
    first, *others = {x.label: x for x in report.overflows}.values()  # one for each operator
    how = "to overflow" if first.cause == "overflow" else "that is not finite"
    yield f"The first {how} in float16 is {first.label}: {first.explanation}."
    yield from (f"Then {x.label}: {x.explanation}." for x in others[: NAMED - 1])
    if len(others) >= NAMED:
        yield f"Then {len(others) - NAMED + 1:,} more."
    if all(x.accumulated_snr not in (None, -math.inf) for x in report.outputs):
        yield "The outputs stay finite on these inputs."


def _where(section: "Section") -> str:
    return "" if section.signature is None else f" of signature {section.signature!r}"


def _outputs(section: "Section") -> str:
    """The worst come first."""
    outputs = sorted(
        section.outputs, key=lambda x: -math.inf if x.accumulated_snr is None else x.accumulated_snr
    )
    figures = [
        f"{x.name!r}: {in_decibels(x.accumulated_snr) or x.explanation}"
        + (
            ""
            if x.top_agreement is None
            else f", and the top class agrees {in_percent(x.top_agreement)} of the time"
        )
        for x in outputs[:_LISTED]
    ]
    more = f"; and {len(outputs) - _LISTED:,} more" if len(outputs) > _LISTED else ""
    return f"Output{'s' * (len(outputs) > 1)}{_where(section)}: {'; '.join(figures)}{more}."


def _fix(section: "Section") -> Iterator[str]:
    if section.why_no_fix:
        yield f"No fix was searched for{_where(section).replace(' of', ' in', 1)}: {section.why_no_fix}."
    if not (fix := section.fix):
        return
    if fix.steps:
        output = "the worst output" if len(section.outputs) > 1 else "the output"
        layers = counted(len(fix.moves), "layer")
        yield f"A fix{_where(section)}: moving {layers} lifts {output} {_span(fix.before, fix.snr)}."
        yield from (f"  {place}. {_step(step)}" for place, step in enumerate(fix.steps, 1))
    else:
        yield f"No move of layers{_where(section)} was found that is worth making."
    yield _search(fix, section.runs)


def _search(fix: Fix, runs: int) -> str:
    samples = f", on {fix.searched:,} of the {runs:,} inputs" if fix.searched < runs else ""
    more = "; a larger budget may find fewer layers" if fix.stopped_early else ""
    search = f"The search took {counted(fix.runs, 'run')}{samples}{more}."
    if fix.searched < fix.samples:
        search += f" The fix was then measured on {fix.samples:,}."
    if fix.ceiling > _NEGLIGIBLE:
        return search
    return f"Moving every layer to float would give {fix.ceiling:.1f} dB. {search}"


def _step(step: FixStep) -> str:
    kinds = {
        precision: [x for x in step.moves if x.precision == precision] for precision in ("int16", "float32")
    }
    moves = " and ".join(f"{_operators(moves)} to {precision}" for precision, moves in kinds.items() if moves)
    gain = f" ({step.gain:+.1f})" if math.isfinite(step.gain) else ""
    cost = f"{step.constant_bytes:,} more bytes of constants and {step.activation_bytes:,} of activations"
    return f"{moves}: {in_decibels(step.snr)}{gain}, for {cost}."


def _operators(moves: Sequence[Move]) -> str:
    if len(moves) <= _NUMBERED:
        return ", ".join(f"op {x.index} ({x.op})" for x in moves)
    return ", ".join(f"{count:,} {op}" for op, count in Counter(x.op for x in moves).most_common())


def _worst(report: "QuantizationReport") -> Iterator[str]:
    if pairs := ranking(report.layers)[:NAMED]:
        has_effects = pairs[0][1].effect_snr is not None
        order = "what the outputs keep if that layer alone is quantized" if has_effects else "their own error"
        yield f"The worst layers, by {order}:"
        for place, (layer, heir) in enumerate(pairs, 1):
            if heir.effect_snr is not None:
                figure = in_decibels(heir.effect_snr) + f" through {heir}" * (heir is not layer)
            else:
                figure = "own error " * has_effects + (in_decibels(layer.own_snr) or "not measured alone")
                figure += f", which leaves {heir} {in_decibels(heir.own_snr)}" * (heir is not layer)
            yield f"  {place}. {layer.label}, {figure}: {layer.explanation}."
    elif report.status == "measured" and any(layer.own_snr is not None for layer in report.layers):
        yield "No operator that was measured alone adds any error."


def _falls(layers: Sequence[LayerError]) -> Iterator[str]:
    if fall := _largest_fall(layers, lambda x: x.accumulated_snr):
        layer, before = fall
        yield f"The accumulated figure falls most at {layer.label}, {_span(before, layer.accumulated_snr)}."
    if fall := _largest_fall(
        layers, lambda x: x.accumulated_snr if x.worst_row_snr is None else x.worst_row_snr
    ):
        layer, before = fall
        if layer.worst_row is not None:
            span = _span(before, layer.worst_row_snr)
            yield f"The worst row's falls most at {layer.label}, {span} in row {layer.worst_row}."


def _largest_fall(
    layers: Sequence[LayerError], figure: Callable[[LayerError], float | None]
) -> tuple[LayerError, float] | None:
    """With the figure of its worst input. A fall from exact values counts from the model's best figure."""
    figures = {(x.signature, x.tensor): snr for x in layers if (snr := figure(x)) is not None}
    top = max(filter(math.isfinite, (x.accumulated_snr or 0 for x in layers)), default=0)
    falls = []
    for layer in layers:
        before = min((figures.get((layer.signature, i), math.inf) for i in layer.reads), default=math.inf)
        if (
            fall := min(before, top) - figures.get((layer.signature, layer.tensor), math.inf)
        ) >= _NOTABLE_FALL:
            falls.append((fall, layer, before))
    return max(falls, key=lambda entry: entry[0])[1:] if falls else None


def _span(before: float, after: float | None) -> str:
    return f"from {in_decibels(before)} to {in_decibels(after)}"


def _totals(report: "QuantizationReport") -> str:
    start = f"Against {report.against}, in {counted(report.sections[0].runs, 'run')}:"
    if report.is_float16:
        return f"{start} {counted(len(report.layers), 'tensor')}."
    matches = Counter(layer.matched_by for layer in report.layers)
    found = ", ".join(f"{count:,} by {how}" for how, count in matches.items() if how) or "none"
    end = f"; {matches[None]:,} found no partner." if matches[None] else "."
    return f"{start} of {len(report.layers):,} tensors, matched {found}{end}"

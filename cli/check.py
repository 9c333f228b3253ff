"""Search for models on which a runtime, a delegate or a command is wrong.

With no operator named, it covers every operator and type, or with --like, those of the models.
With --graphs it tries small graphs instead, for the faults between operators: in float32 and int8 by default.
The status is 0 if all that was compared agrees, 1 if something fails, and 2 on an error or if nothing was
compared. With --strict, anything that is declined or skipped gives 2 as well.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from oneop.schema.errors import UsageError
from oneop.testing.backends.backend import TIMEOUT, Backend
from oneop.testing.checking.conformance import Row, chosen_forms, chosen_graph_forms, row_for, row_of_graphs
from oneop.testing.checking.settings import Settings
from oneop.testing.generate.graphs import DEFAULT_GRAPHS
from oneop.testing.generate.search import DEFAULT_CASES
from oneop.testing.generate.search.registry import Form
from oneop.testing.reducing.faults import SHRINK_CALLS

from .common.golden import IMPLEMENTATIONS, tensor_type
from .common.options import add_json, add_strict, positive
from .common.outputs import add_output
from .common.steering import add_graphs, add_steering, generated_operator, steering
from .common.terminal import print_json, print_table, progress_bars, say

_CASES_IN_A_SURVEY = 50  # for each form, when no operator is named
_STATUSES = ("passed", "failed", "declined", "skipped")
_REMARK_WIDTH = 160


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "ops", nargs="*", type=generated_operator, metavar="OP", help="as in CONV_2D (default: all)"
    )
    add_graphs(parser)
    parser.add_argument("--against", "--on", required=True, metavar="X", help=IMPLEMENTATIONS)
    parser.add_argument(
        "--type",
        type=tensor_type,
        action="append",
        default=[],
        metavar="T",
        help="as in int8; may be repeated (default: all)",
    )
    parser.add_argument(
        "--cases",
        type=positive,
        metavar="N",
        help=f"for each operator and type (default: {DEFAULT_CASES}, {_CASES_IN_A_SURVEY} with no OP, "
        f"or {DEFAULT_GRAPHS} graphs)",
    )
    add_steering(parser)
    parser.add_argument("--keep-going", action="store_true", help="list each distinct failure")
    add_output(parser, "-o", "--save", metavar="DIR", help="save each failure as a case")
    parser.add_argument("--timeout", type=float, default=TIMEOUT, metavar="SECONDS", help="for one invoke")
    parser.add_argument(
        "--shrink-calls",
        type=int,
        default=SHRINK_CALLS,
        metavar="N",
        help="for each failure (default: %(default)s)",
    )
    add_strict(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    usual = DEFAULT_GRAPHS if args.graphs else DEFAULT_CASES if args.ops else _CASES_IN_A_SURVEY
    settings = Settings(
        cases=args.cases or usual,
        keep_going=args.keep_going,
        timeout=args.timeout,
        shrink_calls=args.shrink_calls,
        **steering(args),
    )
    like = args.like or ()
    forms = chosen_graph_forms(args.type, like) if args.graphs else chosen_forms(args.ops, args.type, like)
    check = partial(row_of_graphs, args.ops) if args.graphs else row_for
    with settings.backend(args.against) as backend:
        rows = _rows(check, forms, backend, settings, args.save)
    counts = Counter(row.status for row in rows)
    if counts["skipped"] == len(rows):
        raise UsageError(rows[0].why_skipped)
    has_gap = any(row.verdict is None or row.verdict.declined for row in rows)
    is_incomplete = not counts["passed"] or (args.strict and has_gap)
    if args.json:
        status = "failed" if counts["failed"] else "incomplete" if is_incomplete else "passed"
        totals = {name: counts[name] for name in _STATUSES}
        results = [row.to_dict() for row in rows]
        print_json({"against": backend.name, "status": status, "totals": totals, "results": results})
    elif len(rows) == 1:
        _print_verdict(rows[0])
    elif args.graphs:
        for row in rows:
            say(f"Graphs on {row.type}:")
            _print_verdict(row)
            say()
    else:
        _print_table(rows)
        totals_text = ", ".join(f"{counts[name]} {name}" for name in _STATUSES if counts[name])
        say(f"Against {backend.name}, with up to {settings.cases:,} models in each row: {totals_text}.")
        say("Name one operator and its --type for the smallest failing case, and for what was covered.")
    return 1 if counts["failed"] else 2 if is_incomplete else 0


def _rows(
    check: Callable[..., Row], forms: Sequence[Form], backend: Backend, settings: Settings, save: Path | None
) -> list[Row]:
    rows: list[Row] = []
    with progress_bars() as progress:
        bar = progress.add_task("", total=len(forms) * settings.cases)
        for op, type in forms:
            failed = sum(row.status == "failed" for row in rows)
            description = f"{op} {type}" + (f", {failed} failed so far" if failed else "")
            progress.update(bar, description=description, completed=len(rows) * settings.cases)
            folder = save / f"{op}_{type}".lower() if save and len(forms) > 1 else save
            rows.append(check((op, type), backend, settings, folder, lambda: progress.advance(bar)))
    return rows


def _print_verdict(row: Row) -> None:
    if row.verdict is None or not row.verdict.compared:
        say(f"No model of {row.op} on {row.type} was compared: {row.remark}")
        return
    for line in str(row.verdict).split("\n"):
        say(line)
    for failure in row.verdict.failures:
        if failure.folder:
            say(f"Saved {failure.folder}")


def _print_table(rows: Sequence[Row]) -> None:
    headers = ("operator", "type", "result", "passed", "failed", "declined", "failure, or reason")
    cells: list[Sequence[object]] = []
    for row in sorted(rows, key=lambda row: row.gravity):
        form, verdict = [row.op, str(row.type).lower(), row.status], row.verdict
        if verdict is None:
            cells.append([*form, "", "", "", row.remark[:_REMARK_WIDTH]])
            continue
        counts = verdict.compared - verdict.failed, verdict.failed, verdict.declined
        cells.append([*form, *(count or "" for count in counts), row.remark[:_REMARK_WIDTH]])
        cells += [[""] * 6 + [failure.summary[:_REMARK_WIDTH]] for failure in verdict.failures[1:]]
    print_table(headers, cells, right=headers[3:6])
    say()

"""Search for models on which a runtime, a delegate or a command is wrong.

With no operator named, it covers every operator and type, or with --like, those of the models.
With --graphs it tries small graphs instead, for the faults between operators: in float32 and int8 by default.
The status is 0 if all that was compared agrees, 1 if something fails that the baseline does not have, and 2
on an error, if a model could not be loaded, or if nothing was compared. With --strict, anything that is
declined or skipped gives 2 as well.
"""

import argparse
import re
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from oneop.schema.errors import UsageError
from oneop.testing.backends.backend import TIMEOUT
from oneop.testing.generate.graphs import DEFAULT_GRAPHS
from oneop.testing.generate.search import DEFAULT_CASES
from oneop.testing.reducing.faults import SHRINK_CALLS
from oneop.testing.sweeping.records import Record
from oneop.testing.sweeping.result import HEADERS, Sweep, row_result
from oneop.testing.sweeping.sweep import CASES_IN_A_SURVEY, merge_reports, sweep
from oneop.testing.sweeping.workers import WorkerPool

from .common.c_kernels import add_c_kernel, implementation
from .common.golden import IMPLEMENTATIONS, tensor_type
from .common.options import add_baseline, add_json, add_strict, byte_size, positive
from .common.outputs import add_output
from .common.steering import add_graphs, add_steering, generated_operator, steering
from .common.terminal import note, print_json, print_table, progress_bars, say

_STATUS = {"passed": 0, "failed": 1, "incomplete": 2}
_REMARK_WIDTH = 160


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "ops", nargs="*", type=generated_operator, metavar="OP", help="as in CONV_2D (default: all)"
    )
    add_graphs(parser)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--against", "--on", metavar="X", help=IMPLEMENTATIONS)
    source.add_argument("--merge", nargs="+", metavar="REPORT", help="run nothing, and join these reports")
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
        help=f"for each operator and type (default: {DEFAULT_CASES}, {CASES_IN_A_SURVEY} with no OP, "
        f"or {DEFAULT_GRAPHS} graphs)",
    )
    add_steering(parser)
    parser.add_argument("--max-bytes", type=byte_size, metavar="SIZE", help="for a case's tensors, as in 8K")
    add_c_kernel(parser)
    parser.add_argument("--keep-going", action="store_true", help="list each distinct failure")
    add_output(parser, "-o", "--save", metavar="DIR", help="save this run's failures as cases")
    parser.add_argument("--timeout", type=float, default=TIMEOUT, metavar="SECONDS", help="for one invoke")
    parser.add_argument(
        "--shrink-calls",
        type=int,
        default=SHRINK_CALLS,
        metavar="N",
        help="for each failure (default: %(default)s)",
    )
    parser.add_argument(
        "--compile-only", action="store_true", help="for a compiler that cannot run its output"
    )
    add_strict(parser)
    add_json(parser)
    group = parser.add_argument_group("for CI")
    add_output(group, "--report", metavar="FILE", help="gets each row as it ends, as a line of JSON")
    add_baseline(group)
    add_output(group, "--junit", metavar="FILE", help="write the rows as JUnit XML")
    add_output(group, "--html", metavar="FILE", help="write a page of operators by types")
    group.add_argument("--jobs", type=positive, default=1, metavar="N", help="rows to run at a time")
    group.add_argument("--shard", type=_shard, default=(1, 1), metavar="K/N", help="run the Kth of N parts")


def run(args: argparse.Namespace) -> int:
    reporting = {name: getattr(args, name) for name in ("strict", "baseline", "report", "junit", "html")}
    if args.merge and (args.ops or args.type or args.graphs or args.save or args.contract):
        raise UsageError("--merge takes reports as they are, with no operators, types, contract or -o")
    result = merge_reports(args.merge, **reporting) if args.merge else _sweep(args, reporting)
    if {row["status"] for row in result.rows} == {"skipped"} and args.shard == (1, 1):
        raise UsageError(result.rows[0]["remark"])
    _print(args, result)
    return _STATUS[result.status]


def _sweep(args: argparse.Namespace, reporting: dict[str, Any]) -> Sweep:
    bars, so_far = progress_bars(), list[Sweep]()
    bar = bars.add_task("checking", total=None)

    def show(result: Sweep, row: Record) -> None:
        so_far[:] = [result]
        done, total = len(result.rows), len(result.rows) + result.missing
        bars.update(bar, completed=done, total=total, description=f"{result.totals['failed']} failed so far")
        if total > 1:
            remark = f": {row['remark'][:_REMARK_WIDTH]}" if row["status"] != "passed" else ""
            note(f"{done}/{total} {row['op']} {row['type'].lower()} {row_result(row)}{remark}")

    def advance(most: int) -> None:
        if not so_far:  # after the first row, the bar counts rows
            bars.update(bar, advance=1, total=most)

    pool = WorkerPool(args.jobs) if args.jobs > 1 else nullcontext()
    names = ("graphs", "cases", "keep_going", "timeout", "shrink_calls", "compile_only", "save", "shard")
    how = {name: getattr(args, name) for name in names} | reporting | steering(args)
    how["max_bytes"], against = args.max_bytes, implementation(args, args.against, reports=False)
    try:
        with _terminated_as_interrupted(), pool as executor, bars:
            return sweep(
                against, args.ops, args.type, executor=executor, on_row=show, progress=advance, **how
            )
    except KeyboardInterrupt as interrupt:
        for line in str(interrupt).splitlines():  # the findings of the row that was under way
            note(line)
        for result in so_far:
            _print(args, result)
        raise


@contextmanager
def _terminated_as_interrupted() -> Iterator[None]:
    """A CI system ends a job that is out of time with SIGTERM, and the reports should still be written."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _shard(text: str) -> tuple[int, int]:
    if not (parts := re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)) or not 1 <= int(parts[1]) <= int(parts[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not K/N with K from 1 to N, as in 2/4")
    return int(parts[1]), int(parts[2])


def _print(args: argparse.Namespace, result: Sweep) -> None:
    if args.json:
        print_json(result.to_dict())
    elif len(result.rows) == 1 and result.rows[0]["rows"] == 1:
        _say_all([*(result.news() if result.rows[0]["compared"] else []), *_verdict(result.rows[0])])
    elif args.graphs:
        for row in result.gravest_first:
            _say_all([f"Graphs on {row['type']}:", *_verdict(row), ""])
        _say_all(result.news())
    else:
        _print_table(result.gravest_first)
        _say_all(result.summary())
        _say_all(_remarks(result.rows))
        if result.totals["failed"]:
            say("Name one operator and its --type for the smallest failing case, and for what was covered.")


def _remarks(rows: Sequence[Record]) -> list[str]:
    """What a table has no room for: the limit on cases, and the backend's last words on its work."""
    limits = {limit for row in rows if (limit := (row["coverage"] or {}).get("max_bytes"))}
    lines = [f"Cases of over {limit:,} bytes were left out." for limit in sorted(limits)]
    return lines + next((row["remarks"] for row in reversed(rows) if row["remarks"]), [])


def _say_all(lines: Sequence[str]) -> None:
    for line in lines:
        say(line)


def _verdict(row: Record) -> list[str]:
    if not row["compared"]:
        return [f"No model of {row['op']} on {row['type']} was compared: {row['remark']}"]
    return [*row["text"], *(f"Saved {x['folder']}" for x in row["failures"] if x.get("folder"))]


def _print_table(rows: Sequence[Record]) -> None:
    cells: list[Sequence[object]] = []
    for row in rows:
        counts = row["compared"] - row["failed"], row["failed"], row["declined"]
        failures = sorted(row["failures"], key=lambda failure: not failure["is_new"])
        first, *others = [failure["summary"] for failure in failures] or [row["remark"]]
        form = row["op"], row["type"].lower(), row_result(row)
        cells.append([*form, *(count or "" for count in counts), first[:_REMARK_WIDTH]])
        cells += [[""] * 6 + [summary[:_REMARK_WIDTH]] for summary in others]
    print_table(HEADERS, cells, right=HEADERS[3:6])
    say()

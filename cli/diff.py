"""Compare a model with another runtime, one operator at a time.

The status is 0 if they are equal, 1 if they differ, and 2 on an error, or if nothing differs but the
other side failed on some operator.
"""

import argparse
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from ..schema.reader import read
from ..schema.writer import write_atomically
from ..testing.comparing.comparison import diff
from ..testing.comparing.findings import Diff, Finding
from ..testing.matchers import TOLERANCE
from ..testing.runtimes.peer import TIMEOUT
from .common.golden import IMPLEMENTATIONS, add_golden_arguments, given_inputs
from .common.options import add_json, interpreter_options, positive
from .common.terminal import print_json, print_table, say

_STATUS = {"equal": 0, "differs": 1, "incomplete": 2}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_golden_arguments(parser)
    parser.add_argument(
        "--against", required=True, metavar="X", help=f"a folder of dumped tensors, {IMPLEMENTATIONS}"
    )
    parser.add_argument(
        "--runs", type=positive, default=1, metavar="N", help="those after the first are random"
    )
    parser.add_argument("--tolerance", type=float, default=TOLERANCE, help="for floats (default %(default)g)")
    parser.add_argument("--timeout", type=float, default=TIMEOUT, metavar="SECONDS", help="for one invoke")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write the report as one offline page")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    model, content = read(args.model)
    inputs, console = given_inputs(args, model), Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("comparing", total=args.runs * len(model.subgraphs[0].operators))
        report = diff(
            content,
            args.against,
            *inputs,
            runs=args.runs,
            seed=args.seed,
            tolerance=args.tolerance,
            timeout=args.timeout,
            progress=lambda: progress.advance(bar),
            **interpreter_options(args),
        )
    report.model = Path(args.model).name
    if args.json:
        print_json(report.to_dict())
    else:
        _print(report)
    if args.html:
        write_atomically(args.html, [report.to_html().encode()])
    return _STATUS[report.status]


def _print(report: Diff) -> None:
    if rows := [_row(finding) for finding in report.operators if finding.status != "equal"]:
        headers = ("#", "operator", "result", "differing", "values", "largest", "rule, or reason")
        print_table(headers, rows, right=("#", *headers[3:6]))
        say()
    for line in report.summary():
        say(line)


def _row(f: Finding) -> list[object]:
    if f.status != "differs":
        return [f.index, f.op, f.status, "", "", "", f.note]
    remark = "; ".join(filter(None, [f.rule_names, f.note]))
    return [f.index, f.op, f.status, f"{f.values_differing:,}", f"{f.values:,}", f.distance, remark]

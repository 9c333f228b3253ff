"""Run saved cases again, or read their results from a board's log, and hold them against the saved outputs.

The status is 0 if all pass, and 1 if any differs, or the other side crashes, hangs or fails on it, unless the
baseline has that. It is 2 if some could not be read or loaded, or the log lacks their results. Work that the
other side declines gives 2 only with --strict, or if it took none.
"""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oneop.schema.errors import UsageError
from oneop.schema.wording import counted
from oneop.testing.backends.backend import TIMEOUT
from oneop.testing.boards.board_log import NO_RESULT, Log, builds_in
from oneop.testing.boards.replaying import replay
from oneop.testing.cases.case import Case, is_case
from oneop.testing.cases.replaying import GRAVEST_FIRST, Outcome
from oneop.testing.generate.claims import contract_of
from oneop.testing.judging.contracts import usage_lines
from oneop.testing.sweeping.replayed import KnownCases, case_behind

from .common.c_kernels import add_c_kernel, implementation
from .common.golden import IMPLEMENTATIONS
from .common.options import add_baseline, add_contract, add_floats, add_json, add_strict
from .common.terminal import print_json, say

_NAMED = 3  # of the cases that share a line
_DETAILED, _LISTED = 3, 30  # of the cases that went wrong on a board


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="a case or a folder of cases; a file, or - for standard input, is the exported runner's log",
    )
    parser.add_argument(
        "--on", "--against", "--target", default="reference", metavar="X", help=IMPLEMENTATIONS
    )
    add_floats(parser, default="exact")
    parser.add_argument("--tolerance", type=float, help="for floats (default: each case's own)")
    add_contract(parser)
    parser.add_argument("--timeout", type=float, default=TIMEOUT, metavar="SECONDS", help="for one invoke")
    add_baseline(parser)
    add_c_kernel(parser)
    add_strict(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    folders = [path for path in args.paths if path.is_dir()]
    files = [path for path in args.paths if path not in folders]
    if missing := [path for path in files if str(path) != "-" and not path.exists()]:
        raise UsageError(f"there is no saved case or log at {str(missing[0])!r}")
    if not folders:
        raise UsageError(f"name the cases that were exported too, as in `oneop replay cases {files[0]}`")
    logs: list[Log] = [_log_at(path) for path in files]
    known = KnownCases(args.baseline)
    contract = args.contract and contract_of(args.contract)  # it notes how much of it is used
    how = {name: getattr(args, name) for name in ("floats", "tolerance", "timeout")}
    how["on"] = implementation(args, args.on)
    outcomes = replay(*folders, contract=contract, log=logs or None, **how)
    records = [_record(outcome, known, args.json or bool(args.baseline)) for outcome in outcomes]
    if args.json:
        print_json(
            {
                "cases": records,
                "builds": builds_in(logs),
                "allowances_used": contract.used if contract else {},
            }
        )
    elif logs:
        for build in builds_in(logs):
            say(f"Build: {build}")
        _report_log(outcomes)
    else:
        for outcome in sorted(outcomes, key=lambda outcome: GRAVEST_FIRST.index(outcome.status)):
            _show(outcome)
        if missed := sum(x.status in ("skipped", "failed") and not x.symptom for x in outcomes):
            say(f"{missed:,} of {len(outcomes):,} cases were not compared.")
    if not args.json:
        for line in [
            *(_news(records) if args.baseline else ()),
            *usage_lines(contract.used if contract else {}),
        ]:
            say(line)
    if any(record["is_new"] for record in records):
        return 1
    statuses = {outcome.status for outcome in outcomes if not outcome.symptom}
    has_declined = any(outcome.lines and not outcome.symptom for outcome in outcomes)
    is_compared = any(outcome.symptom or outcome.status == "equal" for outcome in outcomes)
    return 2 if "failed" in statuses or not is_compared or (args.strict and has_declined) else 0


def _record(outcome: Outcome, known: KnownCases, needs_case: bool) -> dict[str, Any]:
    case = case_behind(outcome) if needs_case else None
    before = known.symptoms(case)
    return outcome._asdict() | {
        "folder": str(outcome.folder),
        "digest": case and case.digest(),
        "is_new": bool(outcome.symptom) and outcome.symptom not in before,
        "failed_before": bool(before),
    }


def _news(records: Sequence[dict[str, Any]]) -> list[str]:
    new = [f"New: {x['folder']}" for x in records if x["is_new"]]
    known = sum(bool(x["symptom"]) for x in records) - len(new)
    changes = (("Now declined", "skipped"), ("Fixed", "equal"))
    return [
        f"Failures: {len(new):,} new, and {known:,} that the baseline has.",
        *new,
        *(
            f"{word}: {x['folder']}"
            for word, status in changes
            for x in records
            if x["failed_before"] and x["status"] == status
        ),
    ]


def _show(outcome: Outcome) -> None:
    say(f"{outcome.folder}: {outcome.status}")
    for line in outcome.lines:
        say(f"  {line}")


def _report_log(outcomes: Sequence[Outcome]) -> None:
    """A batch has hundreds of cases, so those that pass are only counted, and declined ones share a line."""
    not_run: dict[str, list[Path]] = defaultdict(list)
    wrong = []
    for outcome in outcomes:
        if outcome.status == "skipped":
            not_run[f"declined ({outcome.lines[0]})"].append(outcome.folder)
        elif outcome.lines == [NO_RESULT]:
            not_run["not in the log"].append(outcome.folder)
        elif outcome.status != "equal":
            wrong.append(outcome)
    smallest = _show_smallest_first(wrong)
    for reason, folders in not_run.items():
        names = ", ".join(folder.name for folder in folders[:_NAMED])
        say(f"{counted(len(folders), 'case')} {reason}: {names}{', ...' if len(folders) > _NAMED else ''}")
    if smallest and len(wrong) > 1:
        say(f"The smallest that differs is {smallest}.")
    counts = Counter(outcome.status for outcome in outcomes if is_case(outcome.folder))
    missing = len(not_run["not in the log"])
    parts = {
        "equal": counts["equal"],
        "differing": counts["differs"],
        "failed": counts["failed"] - missing,
        "declined": counts["skipped"],
        "not in the log": missing,
    }
    listed = ", ".join(f"{count:,} {word}" for word, count in parts.items() if count or word == "equal")
    caveat = "" if counts.total() == len(outcomes) else " The log is not a whole run of just these cases."
    say(f"{counted(counts.total(), 'case')}: {listed}.{caveat}")


def _show_smallest_first(outcomes: Sequence[Outcome]) -> Path | None:
    """Each status is listed apart, so that neither hides the other. Gives the smallest case that differs."""
    cases = {outcome.folder: case_behind(outcome) for outcome in outcomes}
    ranked = sorted(outcomes, key=lambda outcome: _bytes(cases[outcome.folder]))
    for status in ("differs", "failed"):
        alike = [outcome for outcome in ranked if outcome.status == status]
        for rank, outcome in enumerate(alike[:_LISTED]):
            case, lines = cases[outcome.folder], outcome.lines
            about = case.about.splitlines()[:1] if case else []
            is_brief = status == "differs" and rank >= _DETAILED
            _show(outcome._replace(lines=[*about, *(lines[:1] if is_brief else lines)]))
        if rest := alike[_LISTED:]:
            say(f"... and {counted(len(rest), 'larger case')}, which --json lists")
    return next((outcome.folder for outcome in ranked if outcome.status == "differs"), None)


def _bytes(case: Case | None) -> int:
    return len(case.content) + sum(x.nbytes for side in case.runs[0] for x in side) if case else 0


def _log_at(path: Path) -> Log:
    """A log is read more than once, so keep what comes through a pipe."""
    if str(path) == "-":
        return sys.stdin.buffer.read()
    return path.read_bytes() if path.is_fifo() else path

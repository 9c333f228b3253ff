"""Reads what oneop_runner.c printed, and holds it against the saved cases.

A case passes only on a whole line that says so and names its digest. Whatever is lost, damaged or from
another batch therefore leaves a case without a result. Only a rerun of the same build makes up for that.
"""

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from oneop.schema.errors import ModelError, UsageError
from oneop.schema.text import as_text
from oneop.schema.values import encode
from oneop.testing.backends.backend import DeclinedError
from oneop.testing.cases.case import Case, tensor_types
from oneop.testing.cases.replaying import GRAVEST_FIRST, Outcome
from oneop.testing.judging.judgement import Judgement
from oneop.testing.values.comparing import allowed_gaps
from oneop.testing.values.raw import from_raw

Log = str | os.PathLike[str] | bytes
NO_RESULT = "the log has no result for it"
_OTHER_TERMS = (
    "the board allowed more than the contract, or rounded otherwise: generate the case again with it"
)
_LINE = re.compile(r"(<oneop [^<>\n]{1,160}) #([0-9a-f]{8})>")
_NOISE = bytes([0, *range(128, 256)])  # the runner prints none of these; a serial line may add any
_RESULTS = ("equal", "differs", "overrun", "declined", "error")


@dataclass
class _Attempt:
    """One run of one case on the board."""

    digest: str
    run: int
    number: int = 0  # the case's, in its batch
    build: str = ""  # unknown if its first line is lost, or the runner is too old to say
    result: str = "stopped"  # or "lost", or one of _RESULTS
    words: list[str] = field(default_factory=list)  # what followed the result
    rows: list[tuple[int, int, bytes]] = field(default_factory=list)  # output, offset and wrong bytes


@dataclass
class _Pass:
    """One call of oneop_run."""

    log: int  # its position among the logs
    build: str = ""
    attempts: list[_Attempt] = field(default_factory=list)
    failed: int | None = None  # as its last line counts them

    @property
    def is_whole(self) -> bool:
        """Whether it ended with all its failures in the log, or stopped in a case, which then fails."""
        if self.failed is None:
            return bool(self.attempts) and self.attempts[-1].result == "stopped"
        return sum(x.result not in ("equal", "declined") for x in self.attempts) >= self.failed


def outcomes_in_logs(
    folders: Sequence[Path], logs: Sequence[Log], prepare: Callable[[Case], Case] | None = None
) -> list[Outcome]:
    """`prepare` puts a case under another contract than the one that the board had."""
    passes = [each for number, log in enumerate(logs) for each in _parse(log, number)]
    attempts: dict[str, list[_Attempt]] = defaultdict(list)
    for each in passes:
        for attempt in each.attempts:
            attempts[attempt.digest].append(attempt)
    outcomes, known = [], set()
    for folder in folders:
        try:
            case = Case.load(folder)
        except ModelError as error:
            outcomes.append(Outcome(folder, "failed", [str(error)]))
            continue
        known.add(digest := case.digest())
        try:
            judged = prepare(case) if prepare else case
        except DeclinedError as error:
            outcomes.append(Outcome(folder, "skipped", [str(error)]))
            continue
        outcome = _outcome(folder, judged, attempts[digest], may_excuse=judged is not case)
        if judged.rounding != case.rounding or (outcome.status == "equal" and _allows_more(case, judged)):
            outcome = Outcome(folder, "failed", [_OTHER_TERMS])
        outcomes.append(outcome)
    broken = {x.log: x for k, x in enumerate(passes) if not x.is_whole and not _is_repeated(k, passes)}
    for number, path in enumerate(map(_path_of, logs)):
        logged = {attempt.digest for each in passes if each.log == number for attempt in each.attempts}
        if logged and not logged & known:
            raise UsageError(f"{path} is the log of another batch: none of its cases is among these")
        if others := len(logged - known):
            line = f"it may be the log of another batch: {others:,} of its cases are not among these"
            outcomes.append(Outcome(path, "failed", [line]))
        if number in broken:
            is_cut = broken[number].failed is None
            line = "it stops before the runner's last line" if is_cut else "it has lost a failure's lines"
            outcomes.append(Outcome(path, "failed", [line]))
    return outcomes


def builds_in(logs: Sequence[Log]) -> list[str]:
    """Each build's number, with its stamp."""
    stamps: dict[str, str] = {}
    for words in (words for log in logs for words in _lines_in(log)):
        if build := _build_in(words):
            stamps[build] = f" ({' '.join(words[2:])})" if words[0] == "begin" else stamps.get(build, "")
    return [build + stamp for build, stamp in stamps.items()]


def _is_repeated(position: int, passes: Sequence[_Pass]) -> bool:
    """Whether the same build ran to its end again, later or in another log."""
    broken = passes[position]
    others = (x for k, x in enumerate(passes) if k > position or x.log != broken.log)
    return bool(broken.build) and any(
        x.build == broken.build and x.failed is not None and x.is_whole for x in others
    )


def _path_of(log: Log) -> Path:
    return Path("the log" if isinstance(log, bytes) else log)


def _build_in(words: Sequence[str]) -> str:
    match words:
        case ["begin", build, *_] | ["start", _, _, _, build, _, *_] if re.fullmatch("@[0-9a-f]{8}", build):
            return build[1:]
    return ""


def _lines(content: bytes) -> Iterator[list[str]]:
    for text, checksum in _LINE.findall(as_text(content.translate(None, _NOISE))):
        if zlib.crc32(text.encode()) == int(checksum, 16):
            yield text.split(" ")[1:]


def _lines_in(log: Log) -> list[list[str]]:
    path = _path_of(log)
    try:
        lines = list(_lines(log if isinstance(log, bytes) else path.read_bytes()))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    if not lines:
        raise UsageError(f"{path} has no line from the runner; they start with '<oneop'")
    return lines


def _parse(log: Log, position: int) -> list[_Pass]:
    passes: list[_Pass] = []
    running: _Attempt | None = None
    for words in _lines_in(log):
        build, last = _build_in(words), passes[-1] if passes else None
        is_another_build = last and build and last.build and build != last.build
        if not last or last.failed is not None or words[0] == "begin" or is_another_build:
            passes.append(last := _Pass(position))
            running = None
        last.build = last.build or build
        match words:
            case ["begin", *_]:
                pass
            case ["start", digest, run, number, *_]:
                if running:
                    running.result = "lost"
                last.attempts.append(running := _Attempt(digest, int(run), int(number), build))
            case ["row", output, offset, data]:
                if running:
                    running.rows.append((int(output), int(offset), bytes.fromhex(data)))
            case [result, digest, run, *rest] if result in _RESULTS:
                if not running or (running.digest, running.run) != (digest, int(run)):
                    if running:
                        running.result = "lost"
                    last.attempts.append(running := _Attempt(digest, int(run)))
                running.result, running.words, running = result, rest, None
            case ["end", _, "passed", failed, "failed", *_]:
                if running:
                    running.result = "lost"
                last.failed = int(failed)
            case _:
                text = " ".join(words)
                raise UsageError(f"{_path_of(log)} has a line from a newer runner: {text!r}; upgrade oneop")
    return passes


def _allows_more(case: Case, other: Case) -> bool:
    if other is case:
        return False
    judge, other_judge = case.judge(), other.judge()
    return any(
        (allowed_gaps(golden, bounds) > allowed_gaps(golden, others)).any()
        or others.signed_zeros > bounds.signed_zeros
        for run in case.runs
        for golden, bounds, others in zip(
            run.outputs, judge.bounds(run), other_judge.bounds(run), strict=True
        )
    )


def _outcome(folder: Path, case: Case, attempts: Sequence[_Attempt], may_excuse: bool) -> Outcome:
    """A log may hold several passes. The worst result counts, so a fault that comes and goes is seen."""
    answered = {(x.build, x.run) for x in attempts if x.build and x.result in _RESULTS}
    # Rows are only logged for wrong values, so such a case failed even if its last line is lost.
    attempts = [x for x in attempts if x.result != "lost" or x.rows or (x.build, x.run) not in answered]
    by_run = [
        [_judge(folder, case, x, may_excuse) for x in attempts if x.run == run]
        for run in range(len(case.runs))
    ]
    missing = [Outcome(folder, "failed", [NO_RESULT])] if not all(by_run) else []
    outcomes = [outcome for run in by_run for outcome in run] + missing
    return min(outcomes, key=lambda outcome: GRAVEST_FIRST.index(outcome.status))


def _judge(folder: Path, case: Case, attempt: _Attempt, may_excuse: bool) -> Outcome:
    match attempt.result, attempt.words:
        case "equal", _:
            return Outcome(folder, "equal", [])
        case "declined", words:
            return Outcome(folder, "skipped", [" ".join(words) or "the kernel declined it"])
        case "differs", [values, rows, sent]:
            counted = (
                f"run {attempt.run}: the board counted {int(values):,} wrong value{'s' * (values != '1')}"
            )
            if lines := _differences(case, attempt, counted, int(rows), int(sent)):
                return Outcome(folder, "differs", lines, "values")
            if may_excuse and len(attempt.rows) == int(rows):
                return Outcome(folder, "equal", [])
            unseen = ["the contract allows the values that were logged, but not all were"] * may_excuse
            return Outcome(folder, "differs", [counted, *unseen], "values")
        case "overrun", [offset, size, name]:
            line = f"the kernel wrote outside {name}: at offset {int(offset):,} of {int(size):,} bytes"
            return Outcome(folder, "differs", [f"run {attempt.run}: {line}"], "overrun")
        case "error", [status]:
            return Outcome(folder, "failed", [f"the kernel returned {status}"])
        case "stopped", _:
            lines = [
                "it started and never ended: the kernel hung or faulted, or the log is cut short",
                f"oneop_run(print, {attempt.number + 1}) goes on from the next case",
            ]
            return Outcome(folder, "failed", lines)
    return Outcome(folder, "failed", ["its result line is lost or damaged; run the same build again"])


def _differences(case: Case, attempt: _Attempt, counted: str, rows: int, sent: int) -> list[str]:
    """Rebuilds the board's outputs from the golden ones and the wrong rows, of which it `sent` some."""
    goldens, types = case.runs[attempt.run].outputs, tensor_types(case.content)["outputs"]
    outputs = []
    for position, (golden, type) in enumerate(zip(goldens, types, strict=True)):
        data = bytearray(encode(golden, type))
        for output, offset, row in attempt.rows:
            if output == position:
                data[offset : offset + len(row)] = row
        try:
            outputs.append(from_raw(bytes(data), type, golden.shape, f"output {position}"))
        except ModelError as error:
            return [counted, str(error)]
    judge = case.judge()
    for run in case.runs[: attempt.run]:  # they made the model's state
        judge(run, run.outputs)
    judgement = judge(case.runs[attempt.run], outputs)
    if not (lines := judgement.lines(attempt.run)) or len(attempt.rows) == rows:
        return lines
    # A count or a region of the logged values alone would mislead.
    span = f", {_span(judgement)}" if len(attempt.rows) == sent else ""
    return [counted + span, *(line for line in lines if line.startswith("at "))]


def _span(judgement: Judgement) -> str:
    places = [
        f"{index.tolist()}{f' of output {position}' if len(judgement.comparisons) > 1 else ''}"
        for position, comparison in judgement.wrong_outputs.items()
        for index in np.argwhere(comparison.wrong)
    ]
    return f"from {places[0]} to {places[-1]}"

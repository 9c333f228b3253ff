"""Compare a model with another runtime or with its float original, one operator at a time.

The status is 0 if they are equal, 1 if they differ, and 2 on an error, or if nothing differs but the
other side failed on some operator or could not load the model. With --strict, anything that is skipped
gives 2 as well.

Against a second model, it gives each operator's quantization error in dB, over any number of input files or
folders. The status is then 0, or 2 if the models are unrelated or an output could not be compared.
"""

import argparse
import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from oneop.schema.atomic import write_atomically
from oneop.schema.codec import Bytes
from oneop.schema.errors import UsageError
from oneop.schema.reader import read
from oneop.schema.tables import Model
from oneop.schema.values import Array
from oneop.testing.accuracy.comparison import quantization_error
from oneop.testing.accuracy.report import HEADERS, QuantizationReport, cells
from oneop.testing.backends.backend import TIMEOUT
from oneop.testing.backends.native import FALLBACKS
from oneop.testing.comparing.comparison import diff
from oneop.testing.comparing.finding import Finding
from oneop.testing.comparing.report import Diff
from oneop.testing.judging.contracts import TOLERANCE
from oneop.testing.models.endpoints import endpoints, find_signature
from oneop.testing.models.sources import names_model
from oneop.testing.models.subgraphs import other_signatures

from .common.golden import IMPLEMENTATIONS, add_golden_arguments, given_inputs
from .common.options import add_contract, add_json, add_signature, add_strict, interpreter_options, positive
from .common.outputs import add_output
from .common.samples import list_samples, read_samples
from .common.terminal import note, print_json, print_table, progress_bars, say

Report = TypeVar("Report", Diff, QuantizationReport)
_STATUS = {"equal": 0, "differs": 1, "incomplete": 2}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_golden_arguments(parser)
    parser.add_argument(
        "--against",
        required=True,
        metavar="X",
        help=f"a float model, a folder of dumped tensors, {IMPLEMENTATIONS}",
    )
    add_signature(parser, default="all of them")
    add_strict(parser)
    parser.add_argument(
        "--runs", type=positive, default=1, metavar="N", help="those after the first are random"
    )
    parser.add_argument("--tolerance", type=float, default=TOLERANCE, help="for floats (default %(default)g)")
    add_contract(parser)
    parser.add_argument("--timeout", type=float, default=TIMEOUT, metavar="SECONDS", help="for one invoke")
    add_output(parser, "--html", metavar="FILE", help="also write the report as one offline page")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    model, content = read(args.model)
    if names_model(args.against):
        return _against_model(args, model, content)
    inputs = given_inputs(args, model)
    report = _compared(args, model, content, inputs)
    if report.was_declined and args.against in FALLBACKS and not args.strict:
        declined, args.against = args.against, FALLBACKS[args.against]
        note(
            f"{declined} takes no operator of this model, so it is not checked; {args.against} runs them all"
        )
        report = _compared(args, model, content, inputs)
    _deliver(args, report, _print)
    return _STATUS[report.status]


def _compared(args: argparse.Namespace, model: Model, content: Bytes, inputs: Sequence[Array]) -> Diff:
    with progress_bars() as progress:
        bar = progress.add_task("comparing", total=args.runs * _operator_count(model, args.signature))
        report = diff(
            content,
            args.against,
            *inputs,
            signature=args.signature,
            strict=args.strict,
            runs=args.runs,
            seed=args.seed,
            tolerance=args.tolerance,
            contract=args.contract,
            timeout=args.timeout,
            progress=lambda: progress.advance(bar),
            **interpreter_options(args),
        )
    report.model = Path(args.model).name
    report.reduce_command = report.reduce_command and _reduce_command(args)
    return report


def _reduce_command(args: argparse.Namespace) -> str:
    words = ["oneop", "reduce", args.model, *args.inputs, "--against", args.against]
    if args.signature is not None:
        words += ["--signature", args.signature]
    if args.contract:
        words += ["--contract", args.contract]
    if args.seed and not args.inputs:
        words += ["--seed", args.seed]
    return shlex.join(map(str, [*words, "-o", "DIR"]))


def _against_model(args: argparse.Namespace, model: Model, content: Bytes) -> int:
    if args.contract:
        raise UsageError("a contract is for a backend; against a model, errors are only measured")
    if args.inputs and args.runs > 1:
        raise UsageError("against a model, the input files set the number of runs: leave out --runs")
    inputs = endpoints(model, args.signature)[0]
    samples = list_samples(args.inputs, inputs)
    with progress_bars() as progress:
        total = (len(samples) or args.runs) * _operator_count(model, args.signature)
        bar = progress.add_task("measuring", total=total)
        report = quantization_error(
            args.model if os.path.isfile(args.model) else content,  # a pipe can be read only once
            args.against,
            signature=args.signature,
            runs=read_samples(args, samples, inputs) if samples else args.runs,
            seed=args.seed,
            progress=lambda: progress.advance(bar),
            **interpreter_options(args),
        )
    _deliver(args, report, _print_errors)
    return 2 if report.status != "measured" or (args.strict and report.not_compared()) else 0


def _deliver(args: argparse.Namespace, report: Report, print_text: Callable[[Report], None]) -> None:
    if args.json:
        print_json(report.to_dict())
    else:
        print_text(report)
    if args.html:
        write_atomically(args.html, [report.to_html().encode()])


def _operator_count(model: Model, signature: str | None) -> int:
    keys = [None, *other_signatures(model, None)] if signature is None else [signature]
    subgraphs = [0 if key is None else find_signature(model, key).subgraph_index for key in keys]
    return sum(len(model.subgraphs[index].operators) for index in subgraphs)


def _print(report: Diff) -> None:
    for line in report.summary():
        say(line)
    headers = ("#", "operator", "result", "differing", "values", "largest", "rule, or reason")
    for outputs, operators in report.signatures:
        if rows := [_row(finding) for finding in operators if finding.status != "equal"]:
            say()
            if outputs.signature is not None:
                say(f"signature {outputs.signature}")
            print_table(headers, rows, right=("#", *headers[3:6]))


def _print_errors(report: QuantizationReport) -> None:
    for section in report.sections:
        if section.signature is not None:
            say(f"signature {section.signature}")
        print_table(HEADERS, map(cells, section.layers), right=("#", *HEADERS[3:7]))
        say()
    for line in report.summary():
        say(line)


def _row(f: Finding) -> list[object]:
    if f.status != "differs":
        return [f.index, f.op, f.status, "", "", "", f.note]
    remark = "; ".join(filter(None, [f.rule_names, f.where and f"in {f.where}", f.note]))
    return [f.index, f.op, f.status, f"{f.values_differing:,}", f"{f.values:,}", f.distance, remark]

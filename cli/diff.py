"""Compare a model with another runtime or with its float original, one operator at a time.

The status is 0 if they are equal, 1 if they differ, and 2 on an error, or if nothing differs but the
other side failed on some operator or could not load the model. With --strict, anything that is skipped
gives 2 as well.

Against a second model, it gives each operator's quantization error in dB, over any number of input files or
folders, and searches for the layers whose move to float or 16 bits restores the outputs. Against float16, it
rounds a float model's weights and results to that type. The status is then 0; or 1 if an operator overflows
or an output is below --min-snr; or 2 if the models are unrelated or an output could not be compared.
"""

import argparse
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from oneop.schema.atomic import write_atomically
from oneop.schema.codec import Bytes
from oneop.schema.reader import read
from oneop.schema.tables import Model
from oneop.schema.values import Array
from oneop.testing.accuracy.reporting.report import QuantizationReport
from oneop.testing.backends.backend import TIMEOUT
from oneop.testing.backends.native import FALLBACKS
from oneop.testing.comparing.comparison import diff
from oneop.testing.comparing.finding import Finding
from oneop.testing.comparing.report import Diff
from oneop.testing.judging.contracts import TOLERANCE
from oneop.testing.models.endpoints import find_signature
from oneop.testing.models.sources import FLOAT16, names_model
from oneop.testing.models.subgraphs import other_signatures

from .common.accuracy import (
    add_accuracy_arguments,
    measure,
    print_errors,
    refuse_unused,
    status_of,
    write_recipe,
)
from .common.c_kernels import add_c_kernel, c_words, implementation
from .common.golden import IMPLEMENTATIONS, add_golden_arguments, given_inputs
from .common.options import add_contract, add_json, add_signature, add_strict, interpreter_options, positive
from .common.outputs import add_output
from .common.terminal import note, print_json, print_table, progress_bars, say

Report = TypeVar("Report", Diff, QuantizationReport)
_STATUS = {"equal": 0, "differs": 1, "incomplete": 2}
_SHARED_WITH_REDUCE = (
    *("signature", "seed", "runs", "values", "pixel_range"),
    *("contract", "tolerance", "timeout", "rounding", "floats", "max_bytes"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_golden_arguments(parser)
    parser.add_argument(
        "--against",
        required=True,
        metavar="X",
        help=f"a float model, float16, a folder of dumped tensors, {IMPLEMENTATIONS}",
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
    add_c_kernel(parser)
    add_json(parser)
    add_accuracy_arguments(parser)
    parser.set_defaults(default_of=parser.get_default)


def run(args: argparse.Namespace) -> int:
    model, content = read(args.model)
    if args.against == FLOAT16 or names_model(args.against):
        return _measure_accuracy(args, model, content)
    refuse_unused(args, "min_snr", "budget", "recipe_out")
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
            implementation(args, args.against),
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
    words = ["oneop", "reduce", args.model, *args.inputs, "--against", args.against, *c_words(args)]
    for name in _SHARED_WITH_REDUCE:
        if (value := getattr(args, name)) != args.default_of(name):
            if isinstance(value, dict):
                value = ",".join(f"{op}={rule}" for op, rule in value.items())
            words += [f"--{name.replace('_', '-')}", *(value if isinstance(value, list) else [value])]
    return shlex.join(map(str, [*words, "-o", "DIR"]))


def _measure_accuracy(args: argparse.Namespace, model: Model, content: Bytes) -> int:
    refuse_unused(args, "contract", *("budget", "recipe_out") * (args.against == FLOAT16))
    with progress_bars() as progress:
        bar = progress.add_task("measuring", total=None)  # a search ends when it finds no better
        report = measure(args, model, content, lambda: progress.advance(bar))
    try:
        _deliver(args, report, print_errors)
    finally:  # also after a closed pipe; and if there is no recipe, the report is still shown
        write_recipe(args, report)
    return status_of(args, report)


def _deliver(args: argparse.Namespace, report: Report, print_text: Callable[[Report], None]) -> None:
    if args.html:  # first, as a closed pipe ends the command
        write_atomically(args.html, [report.to_html().encode()])
    if args.json:
        print_json(report.to_dict())
    else:
        print_text(report)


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


def _row(f: Finding) -> list[object]:
    if f.status != "differs":
        return [f.index, f.op, f.status, "", "", "", f.note]
    if not f.values_differing:
        return [f.index, f.op, f.status, "", "", "", f.extent]
    remark = "; ".join(filter(None, [f.rule_names, f.where and f"in {f.where}", f.note]))
    return [f.index, f.op, f.status, f"{f.values_differing:,}", f"{f.values:,}", f.distance, remark]

"""The part of `diff` that measures a model against a second model, or against float16."""

import argparse
import json
import os
from collections.abc import Callable

from oneop.schema.atomic import write_atomically
from oneop.schema.codec import Bytes
from oneop.schema.errors import UsageError
from oneop.schema.tables import Model
from oneop.testing.accuracy.comparison import quantization_error
from oneop.testing.accuracy.reporting.columns import FLOAT16, QUANTIZED
from oneop.testing.accuracy.reporting.report import QuantizationReport
from oneop.testing.models.endpoints import endpoints

from .options import interpreter_options, whole
from .outputs import add_output
from .samples import list_samples, read_samples
from .terminal import print_table, say

_STATUS = {"measured": 0, "below": 1, "overflows": 1, "incomplete": 2, "unrelated": 2}


def add_accuracy_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("against a model or float16")
    group.add_argument("--min-snr", type=float, metavar="DB", help="the status is 1 if an output has less")
    group.add_argument("--budget", type=whole, metavar="RUNS", help="for the search for a fix; 0 skips it")
    add_output(group, "--recipe-out", metavar="FILE", help="write the fix as a recipe for ai-edge-quantizer")


def refuse_unused(args: argparse.Namespace, *names: str) -> None:
    for name in names:
        if getattr(args, name) is not None:
            needs = {"min_snr": "a .tflite model or float16", "contract": "a runtime"}.get(
                name, "a .tflite model"
            )
            option = f"--{name.replace('_', '-')}"
            raise UsageError(f"{option} does not apply against {args.against}: it needs {needs}")


def measure(
    args: argparse.Namespace, model: Model, content: Bytes, progress: Callable[[], object]
) -> QuantizationReport:
    if args.inputs and args.runs > 1:
        raise UsageError(f"against {args.against}, the input files set the number of runs: leave out --runs")
    if args.recipe_out and args.budget == 0:
        raise UsageError("--recipe-out needs the search that --budget 0 skips")
    inputs = endpoints(model, args.signature)[0]
    samples = list_samples(args.inputs, inputs)
    return quantization_error(
        args.model if os.path.isfile(args.model) else content,  # a pipe can be read only once
        args.against,
        signature=args.signature,
        runs=read_samples(args, samples, inputs) if samples else args.runs,
        seed=args.seed,
        budget=args.budget,
        min_snr=args.min_snr,
        progress=progress,
        **interpreter_options(args),
    )


def print_errors(report: QuantizationReport) -> None:
    """The summary comes last, where a terminal leaves it in view."""
    columns = FLOAT16 if report.is_float16 else QUANTIZED
    for section in report.sections:
        if section.signature is not None:
            say(f"signature {section.signature}")
        cells = [[cell(layer) for cell in columns.values()] for layer in section.layers]
        numeric = [name for k, name in enumerate(columns) if any(row[k].value is not None for row in cells)]
        print_table(list(columns), ([x.text or x.note for x in row] for row in cells), right=numeric)
        say()
    for line in report.summary():
        say(line)


def write_recipe(args: argparse.Namespace, report: QuantizationReport) -> None:
    if args.recipe_out:
        write_atomically(args.recipe_out, [json.dumps(report.recipe(), indent=2).encode(), b"\n"])


def status_of(args: argparse.Namespace, report: QuantizationReport) -> int:
    return _STATUS[report.status] or (2 if args.strict and report.not_compared() else 0)

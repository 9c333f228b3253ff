"""Write golden vectors and kernel parameters as a C header or an npz, or many cases as a table in C.

The model may also be the folder of a saved case, whose inputs and rounding are then used.
With -o FILE.py, a case that failed becomes one script for a bug report, which needs no oneop.
A folder of many cases becomes C sources for a board: a table, a runner, and a kernel.c to fill in. So
does one case, with a folder for -o. With --live, name operators in place of a model and its inputs.
"""

import argparse

from oneop.schema.errors import UsageError
from oneop.schema.reader import load
from oneop.schema.wording import counted
from oneop.testing.boards.batches import BATCH_OPTIONS, export_batches
from oneop.testing.boards.exporting import export, is_table
from oneop.testing.cases.case import Case, is_case

from .common.golden import add_golden_arguments, given_inputs, tensor_type
from .common.options import add_signature, byte_size, interpreter_options, note_other_signatures
from .common.outputs import add_output
from .common.terminal import note, say

_MUCH_FLASH = 8 << 20  # more than most boards have


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_golden_arguments(parser)
    add_signature(parser)
    add_output(parser, "-o", "--output", required=True, metavar="FILE", help="for many cases, a folder")
    parser.add_argument(
        "--format", choices=["c", "npz", "py"], help="by default as FILE ends: .h, .npz or .py"
    )
    parser.add_argument("--name", help="what every C name starts with; by default FILE's name")
    group = parser.add_argument_group("for a folder of cases")
    group.add_argument("--budget", type=byte_size, metavar="SIZE", help="the flash for one table, as in 512K")
    group.add_argument(
        "--ram", type=byte_size, metavar="SIZE", help="the RAM for one case's outputs and state"
    )
    group.add_argument("--split", action="store_true", help="write as many tables as the cases need")
    group.add_argument("--models", action="store_true", help="give each case as a .tflite, for a runtime")
    group = parser.add_argument_group("for a board that `check` reaches over a serial port")
    group.add_argument("--live", action="store_true", help="write the runner for these operators")
    group.add_argument("--type", type=tensor_type, metavar="T", help="that of their outputs (default: any)")
    parser.set_defaults(rounding=None)


def run(args: argparse.Namespace) -> int:
    if args.live:
        return _export_live_runner(args)
    if args.type is not None:
        raise UsageError("--type is for --live")
    if is_table(args.model, args.output, args.format):
        return _export_table(args)
    if any(getattr(args, name) for name in BATCH_OPTIONS):
        raise UsageError(
            "--budget, --ram, --split and --models are for a folder that holds saved cases, "
            "or for one case with a folder as -o"
        )
    case = Case.load(args.model) if is_case(args.model) else None
    model = load(case.content if case else args.model)
    inputs = given_inputs(args, model)
    options = {name: value for name, value in interpreter_options(args).items() if value is not None}
    export(
        case or args.model,
        args.output,
        *inputs,
        signature=args.signature,
        format=args.format,
        name=args.name,
        seed=args.seed,
        **options,
    )
    if not (inputs or case):
        note(f"no input files: ran on random values with seed {args.seed}")
    if not case:
        note_other_signatures(args, model)
    say(f"saved {args.output}")
    return 0


def _export_live_runner(args: argparse.Namespace) -> int:
    names = ("signature", "format", "name", "rounding", *BATCH_OPTIONS)
    options = {name: value for name in names if (value := getattr(args, name))}
    export(args.model, args.output, *args.inputs, live=True, type=args.type, **options)
    say(f"Fill in {args.output / 'kernel.c'}, and link it and oneop_runner.c with a call of oneop_serve().")
    return 0


def _export_table(args: argparse.Namespace) -> int:
    if (
        args.format not in (None, "c")
        or args.output.suffix == ".py"
        or args.inputs
        or args.signature
        or args.name
        or args.rounding
    ):
        raise UsageError(
            "a folder of cases is exported as C, each with its own inputs and rounding: "
            "another format, --name, --signature, --rounding and input files do not apply"
        )
    options = {name: getattr(args, name) for name in BATCH_OPTIONS}
    batches, left_out = export_batches(args.model, args.output, **options)
    for batch in batches:
        sizes = f"at most {batch.flash:,} bytes of flash and {batch.ram:,} of RAM"
        say(f"saved {batch.file}: {counted(len(batch.cases), 'case')}, {sizes}")
    for case, reason, _ in left_out:
        say(f"left out {case}: {reason}")
    if args.budget is None and batches[0].flash > _MUCH_FLASH:
        note("for a smaller table, use --budget with --split, or `oneop generate --max-bytes 8K`")
    if left_out:
        note(f"{counted(len(left_out), 'case')} did not fit, so replay will report an incomplete run")
    if splittable := sum(each.fits_alone for each in left_out):
        note(f"--split puts {splittable:,} of them in further batches")
    if not all(each.fits_alone for each in left_out):
        note("`oneop generate --max-bytes SIZE` makes smaller cases")
    one = "one batch at a time" if len(batches) > 1 else batches[0].file.name
    say(f"Fill in {args.output / 'kernel.c'}, and build it with oneop_runner.c and {one}.")
    return 0

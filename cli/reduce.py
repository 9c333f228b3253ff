"""Reduce a model that fails on a backend to its smallest piece that still fails in the same way.

The model may also be the folder of a saved case. The best case so far is always in DIR, so Ctrl-C loses
nothing. The status is 1 if there is a case, 0 if the model does not fail, and 2 on an error.
"""

import argparse
import shlex

from oneop.schema.reader import load
from oneop.schema.wording import counted
from oneop.testing.backends.backend import TIMEOUT
from oneop.testing.cases.case import Case, is_case
from oneop.testing.checking.reduction import REDUCE_CALLS, Progress, reduce
from oneop.testing.judging.contracts import TOLERANCE
from oneop.testing.models.sources import content_of

from .common.c_kernels import add_c_kernel, implementation
from .common.golden import IMPLEMENTATIONS, add_golden_arguments, given_inputs
from .common.options import add_contract, add_json, add_signature, interpreter_options, positive
from .common.outputs import add_output
from .common.terminal import note, print_json, progress_bars, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_golden_arguments(parser)
    parser.add_argument("--against", "--on", required=True, metavar="X", help=IMPLEMENTATIONS)
    add_output(parser, "-o", "--output", required=True, metavar="DIR", help="the folder of the case")
    add_signature(parser, default="each, until one fails")
    parser.add_argument(
        "--runs", type=positive, default=1, metavar="N", help="those after the first are random"
    )
    parser.add_argument("--tolerance", type=float, help=f"for floats (default {TOLERANCE:g})")
    add_contract(parser)
    parser.add_argument("--timeout", type=float, default=TIMEOUT, metavar="SECONDS", help="for one invoke")
    parser.add_argument(
        "--max-calls",
        type=positive,
        default=REDUCE_CALLS,
        metavar="N",
        help="the most models to give the backend (default: %(default)s)",
    )
    add_c_kernel(parser)
    add_json(parser)
    parser.set_defaults(rounding=None)


def run(args: argparse.Namespace) -> int:
    is_saved = is_case(args.model)
    content = Case.load(args.model).content if is_saved else content_of(args.model)  # a pipe is read once
    inputs = given_inputs(args, load(content))
    if not (inputs or is_saved):
        note(f"no input files: running on random values with seed {args.seed}")
    best: Progress | None = None
    bars = progress_bars()
    bar = bars.add_task("running the whole model", total=args.max_calls)

    def show(now: Progress) -> None:
        nonlocal best
        text = f"{counted(now.operators, 'operator')} after {counted(now.calls, 'call')}"
        bars.update(bar, description=text, completed=now.calls)
        if bars.disable and (best is None or now.operators < best.operators):  # as in a log
            note(text)
        best = now

    try:
        with bars:
            verdict = reduce(
                args.model if is_saved else content,
                implementation(args, args.against),
                *inputs,
                signature=args.signature,
                runs=args.runs,
                seed=args.seed,
                tolerance=args.tolerance,
                contract=args.contract,
                save=args.output,
                timeout=args.timeout,
                max_calls=args.max_calls,
                progress=show,
                **interpreter_options(args),
            )
    except KeyboardInterrupt:
        if best:
            note(f"interrupted; the best case so far is in {args.output}, and can be reduced further")
        raise
    if args.json:
        print_json(verdict.to_dict())
    else:
        for line in str(verdict).split("\n"):
            say(line)
        if not verdict:
            export = shlex.join(["oneop", "export", str(args.output), "-o", "repro.py"])
            say(f"Saved {args.output}. `{export}` writes it as one script, for a bug report.")
    return int(not verdict)

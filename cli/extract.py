"""Cut operators out of a model as cases, each with the inputs that it saw and its golden outputs."""

import argparse
from itertools import chain

from oneop.schema.reader import load
from oneop.testing.cases.extraction import extract, folder_name
from oneop.testing.models.endpoints import find_signature

from .common.golden import add_golden_arguments, given_inputs
from .common.options import (
    add_json,
    add_signature,
    interpreter_options,
    note_other_signatures,
    positive,
    whole,
)
from .common.outputs import add_output
from .common.terminal import note, print_json, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_golden_arguments(parser)
    add_signature(parser)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument(
        "--op",
        type=_operators,
        action="append",
        metavar="N[..M]",
        help="an operator, or those from N to M; repeat it to add more. DIR becomes one case of them all",
    )
    which.add_argument(
        "--all", action="store_true", help="every operator, each in a folder of its own in DIR"
    )
    add_output(parser, "-o", "--output", required=True, metavar="DIR")
    parser.add_argument(
        "--runs", type=positive, default=1, metavar="N", help="those after the first are random"
    )
    add_json(parser)


def _operators(text: str) -> range:
    first, dots, last = text.partition("..")
    if not (chosen := range(whole(first), whole(last if dots else first) + 1)):
        raise argparse.ArgumentTypeError(f"{text!r} runs backwards: write {last}..{first}")
    return chosen


def run(args: argparse.Namespace) -> int:
    model = load(args.model)
    inputs, options = given_inputs(args, model), interpreter_options(args)
    cases = extract(
        args.model,
        *inputs,
        signature=args.signature,
        op=None if args.all else chain.from_iterable(args.op),
        folder=args.output,
        runs=args.runs,
        seed=args.seed,
        **options,
    )
    folders = {
        k: args.output / folder_name(k, case) if args.all else args.output for k, case in cases.items()
    }
    subgraph = 0 if args.signature is None else find_signature(model, args.signature).subgraph_index
    note_other_signatures(args, model)
    left_out = [k for k in range(len(model.subgraphs[subgraph].operators)) if args.all and k not in cases]
    if args.json:
        print_json(
            {"cases": [{"op": k, "folder": str(path)} for k, path in folders.items()], "left_out": left_out}
        )
        return 0
    for index, folder in folders.items():
        say(f"saved {folder}: {cases[index].about}")
    if left_out:
        note(f"operators {left_out} cannot stand alone, and were left out")
    return 0

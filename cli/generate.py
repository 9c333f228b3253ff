"""Write the cases that `oneop check` would try, with their golden outputs, as saved cases.

They replace those generated earlier in DIR for the same operator and type, or with --graphs, the same type.
`oneop export DIR` turns them into a table in C for a board, and `oneop replay` runs them.
"""

import argparse
from contextlib import suppress

from oneop.schema.enums import TensorType
from oneop.schema.errors import UsageError
from oneop.schema.wording import counted
from oneop.testing.checking.generating import generate_cases
from oneop.testing.checking.graphs import generate_graphs
from oneop.testing.generate.graphs import DEFAULT_GRAPHS, GraphSearch
from oneop.testing.generate.search import DEFAULT_CASES
from oneop.testing.sweeping.forms import chosen_graph_forms

from .common.golden import tensor_type
from .common.options import byte_size, positive
from .common.outputs import add_output
from .common.steering import add_graphs, add_steering, generated_operator, steering
from .common.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ops", nargs="*", type=generated_operator, metavar="OP", help="as in CONV_2D")
    add_graphs(parser)
    parser.add_argument(
        "--type", type=tensor_type, metavar="T", help="as in int8 or f32; optional for graphs"
    )
    add_output(parser, "-o", "--output", required=True, metavar="DIR")
    parser.add_argument(
        "--cases", type=positive, metavar="N", help=f"(default: {DEFAULT_CASES}, or {DEFAULT_GRAPHS} graphs)"
    )
    add_steering(parser)
    parser.add_argument(
        "--max-bytes", type=byte_size, metavar="SIZE", help="for one case's tensors together, as in 32K"
    )


def run(args: argparse.Namespace) -> int:
    how = {"max_bytes": args.max_bytes, **steering(args)}
    if not args.graphs and len(args.ops) != 1:
        raise UsageError(f"name one operator, or ask for --graphs; got {counted(len(args.ops), 'operator')}")
    if not args.graphs and args.type is None:
        raise UsageError(f"give the --type of {args.ops[0]}, as in int8 or f32")
    for type in _graph_types(args) if args.type is None else [args.type]:
        if args.graphs:
            count, what = args.cases or DEFAULT_GRAPHS, "graphs"
            cases = generate_graphs(type, args.output, ops=args.ops or None, cases=count, **how)
        else:
            count, (what,) = args.cases or DEFAULT_CASES, args.ops
            cases = generate_cases(what, type, args.output, cases=count, **how)
        say(f"saved {counted(len(cases), 'case')} of {what} on {type} in {args.output}")
    return 0


def _graph_types(args: argparse.Namespace) -> list[TensorType]:
    """Those of `check` that have graphs. If none has, the first will say why."""
    types, usable = [type for _, type in chosen_graph_forms((), args.like or ())], []
    for type in types:
        with suppress(UsageError):
            usable.append(GraphSearch(type, ops=args.ops or None, like=args.like or None).type)
    return usable or types

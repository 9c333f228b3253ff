"""Write the cases that `oneop check` would try, with their golden outputs, as saved cases.

They replace those generated earlier in DIR for the same operator and type.
`oneop export DIR` turns them into a table in C for a board, and `oneop replay` runs them.
"""

import argparse

from oneop.testing.checking.generating import generate_cases
from oneop.testing.generate.search import DEFAULT_CASES

from .common.golden import counted, tensor_type
from .common.options import byte_size, positive
from .common.outputs import add_output
from .common.steering import add_steering, generated_operator, steering
from .common.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("op", type=generated_operator, metavar="OP", help="an operator, as in CONV_2D")
    parser.add_argument("--type", type=tensor_type, required=True, metavar="T", help="as in int8 or f32")
    add_output(parser, "-o", "--output", required=True, metavar="DIR")
    parser.add_argument(
        "--cases", type=positive, default=DEFAULT_CASES, metavar="N", help="(default: %(default)s)"
    )
    add_steering(parser)
    parser.add_argument(
        "--max-bytes", type=byte_size, metavar="SIZE", help="for one case's tensors together, as in 32K"
    )


def run(args: argparse.Namespace) -> int:
    cases = generate_cases(
        args.op, args.type, args.output, cases=args.cases, max_bytes=args.max_bytes, **steering(args)
    )
    say(f"saved {counted(len(cases), 'case')} of {args.op} on {args.type} in {args.output}")
    return 0

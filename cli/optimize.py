"""Fold constants, drop dead operators and needless reshapes, and check that the outputs are unchanged.

The new model follows any resize that the old one did, unless --shape or --static fixes its inputs' sizes.
The status is 1, and nothing is written, if an output changes.
"""

import argparse
from dataclasses import asdict

from oneop.interpreter.passes import PASSES, optimize
from oneop.schema.atomic import write_atomically
from oneop.schema.errors import InvokeError, PrepareError, UsageError
from oneop.schema.reader import read
from oneop.schema.spec import FREE
from oneop.schema.tables import Model
from oneop.schema.wording import counted
from oneop.testing.comparing.equivalence import first_difference
from oneop.testing.models.endpoints import endpoints

from .common.inputs import add_inputs, read_inputs
from .common.options import add_json, add_model, positive
from .common.outputs import add_output
from .common.shapes import add_shapes, input_position
from .common.terminal import print_json, say

_PASSES = {transform.__name__: transform for transform in PASSES}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_inputs(parser)
    add_output(
        parser, "-o", "--output", required=True, metavar="FILE", may_replace="model", help="the new model"
    )
    parser.add_argument(
        "--pass",
        action="append",
        choices=list(_PASSES),
        dest="passes",
        help="run only this one; may be repeated",
    )
    add_shapes(parser, "fix an input's size")
    parser.add_argument(
        "--static", action="store_true", help="fix each input with no free dimension at its size in the file"
    )
    parser.add_argument("--runs", type=positive, default=3, metavar="N", help="for the check (default 3)")
    parser.add_argument("--no-check", action="store_true", help="for a model that oneop cannot run")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    model, content = read(args.model)
    shapes, passes = _shapes(args, model), [_PASSES[name] for name in args.passes or _PASSES]
    optimized, changes = optimize(model, passes, shapes=shapes, static=args.static)
    new_content = optimized.to_bytes() if changes else content
    difference = (
        None if args.no_check else _difference(args, optimize(model, [], shapes=shapes)[0], optimized)
    )
    if difference is None:
        write_atomically(args.output, [new_content])
    operators = [sum(len(graph.operators) for graph in m.subgraphs) for m in (model, optimized)]
    if args.json:
        print_json(
            {
                "changes": [asdict(change) for change in changes],
                "operators": {"before": operators[0], "after": operators[1]},
                "bytes": {"before": len(content), "after": len(new_content)},
                "checked": not args.no_check,
                "difference": difference,
            }
        )
    else:
        for line in [*map(str, changes)] or ["nothing to change"]:
            say(line)
        say(f"{operators[0]} -> {operators[1]} operators, {len(content):,} -> {len(new_content):,} bytes")
        verdict = "not checked" if args.no_check else f"unchanged in {counted(args.runs, 'run')}"
        if difference:
            say(f"{difference} changed; nothing saved")
        else:
            say(f"outputs {verdict}; saved {args.output}")
    return int(difference is not None)


def _shapes(args: argparse.Namespace, model: Model) -> dict[str | int, tuple[int, ...]]:
    """A name goes to `optimize` as it is, since it may be one in a signature."""
    inputs = endpoints(model)[0]
    names = [name for name, _ in inputs]
    free = [k for k, (_, spec) in enumerate(inputs) if FREE in (spec.signature or ())]
    return {
        name if name and not name.isdecimal() else input_position(name, names, free): shape
        for name, shape in args.shape
    }


def _difference(args: argparse.Namespace, model: Model, optimized: Model) -> str | None:
    inputs = read_inputs(args, model) if args.inputs else []
    try:
        return first_difference(model, optimized, *inputs, runs=args.runs, seed=args.seed)
    except PrepareError as error:
        raise UsageError(f"cannot check the outputs (--no-check skips that): {error}") from None
    except InvokeError as error:
        raise UsageError(f"cannot check the outputs (try input files with --runs 1): {error}") from None

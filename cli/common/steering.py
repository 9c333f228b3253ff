"""The arguments that say which cases `check` and `generate` make, and what is right for them."""

import argparse
import difflib
from typing import Any

from oneop.kernels.registry import Key
from oneop.testing.generate.search import parse_pins
from oneop.testing.generate.search.registry import generated_forms

from .options import add_contract, add_floats, add_rounding, whole


def add_steering(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("which cases, and their goldens")
    group.add_argument("--seed", type=whole, default=0, metavar="N", help="another gives other cases")
    group.add_argument(
        "--pin",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="as in filter=3, channels=120..260 or weights=int4,int8; may be repeated",
    )
    group.add_argument(
        "--like",
        action="append",
        metavar="MODEL",
        help="take its layers or pieces, and variations; may be repeated",
    )
    add_rounding(group)
    add_floats(group, default="exact")
    group.add_argument("--tolerance", type=float, help="for floats (default: the operator's own)")
    add_contract(group)


def add_graphs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--graphs", action="store_true", help="small graphs, of the operators that are named or of any"
    )


def steering(args: argparse.Namespace) -> dict[str, Any]:
    """What `add_steering` collected, as keywords."""
    names = ("seed", "like", "rounding", "floats", "tolerance", "contract")
    return {"pin": parse_pins(args.pin)} | {name: getattr(args, name) for name in names}


def generated_operator(text: str) -> Key:
    ops = {str(op).upper(): op for op, _ in generated_forms()}
    if text.upper() not in ops:
        close = difflib.get_close_matches(text.upper(), ops, 1)
        hint = f"; did you mean {ops[close[0]]}?" if close else ""
        raise argparse.ArgumentTypeError(f"there is no generator for {text!r}{hint}")
    return ops[text.upper()]

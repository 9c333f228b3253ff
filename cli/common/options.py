"""The arguments that several commands take."""

import argparse
from typing import Any

from oneop.interpreter.interpreter import Interpreter
from oneop.kernels.machine.limits import Limits
from oneop.kernels.numerics.profiles import PROFILES
from oneop.kernels.numerics.rounding import FLOAT_MODES, RoundingChoice
from oneop.schema.tables import Model
from oneop.testing.models.subgraphs import other_signatures

from .terminal import note

_UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a .tflite file, or a C array of one")


def add_signature(parser: argparse.ArgumentParser, default: str = "the main subgraph") -> None:
    parser.add_argument("--signature", metavar="KEY", help=f"use this signature (default: {default})")


def add_strict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--strict", action="store_true", help="exit with status 2 if anything is skipped")


def note_other_signatures(args: argparse.Namespace, model: Model) -> None:
    """Tells a user who chose no signature that the main subgraph is not the whole model."""
    if args.signature is None and (others := other_signatures(model, None)):
        note(f"this covers only the main subgraph; use --signature for {', '.join(map(repr, others))}")


def add_json(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def add_rounding(parser: argparse._ActionsContainer) -> None:
    choices = f"{', '.join(PROFILES)}, a rule, or OP=RULE,OP=RULE"
    parser.add_argument("--rounding", type=_rounding, default="litert", help=choices)


def add_contract(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--contract", metavar="FILE", help="a TOML file of what the other side claims")


def add_baseline(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--baseline",
        action="append",
        default=[],
        metavar="REPORT",
        help="only failures that this earlier report lacks give status 1; may be repeated",
    )


def add_floats(parser: argparse._ActionsContainer, default: str = "exact") -> None:
    parser.add_argument(
        "--floats",
        choices=FLOAT_MODES,
        default=default,
        help="exact gives the bits of LiteRT's reference kernels (default: %(default)s)",
    )


def add_interpreter_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how to run")
    group.add_argument("--target", default="auto", help="reference, jit, or auto (jit where it can run)")
    add_rounding(group)
    add_floats(group)
    group.add_argument("--threads", type=positive, default=1, metavar="N", help="for the jit target")
    group.add_argument(
        "--max-bytes",
        type=byte_size,
        default=Limits.max_bytes,
        metavar="SIZE",
        help="memory limit, as in 64M",
    )


def interpreter_options(args: argparse.Namespace) -> dict[str, Any]:
    """What `add_interpreter_options` collected, as keywords for `Interpreter`."""
    return {
        "target": args.target,
        "rounding": args.rounding,
        "floats": args.floats,
        "num_threads": args.threads,
        "max_bytes": args.max_bytes,
    }


def open_interpreter(args: argparse.Namespace, content: Any, **more: Any) -> Interpreter:
    return Interpreter(model_content=content, **interpreter_options(args), **more)


def whole(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def byte_size(text: str) -> int:
    number = text.upper().removesuffix("B").removesuffix("I")
    unit = _UNITS.get(number[-1:])
    return positive(number[:-1].strip()) * unit if unit else positive(number)


def _rounding(text: str) -> RoundingChoice:
    if "=" not in text:
        return text
    pairs = (item.partition("=") for item in text.split(","))
    return {op.strip().upper(): rule.strip() for op, _, rule in pairs}

"""What the commands that make or check golden values share."""

import argparse

from oneop.schema import spec
from oneop.schema.enums import TensorType
from oneop.schema.tables import Model
from oneop.schema.values import Array
from oneop.testing.backends.native import RUNTIMES

from .inputs import add_inputs, read_inputs
from .options import add_interpreter_options, add_model

IMPLEMENTATIONS = (
    f"{', '.join(RUNTIMES)}, reference, jit, a LiteRT delegate's library, FILE.py:NAME, FILE.c, serial:PORT, "
    "or a command that takes MODEL INPUT... OUTPUT..."
)


def add_golden_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_inputs(parser)
    add_interpreter_options(parser)
    parser.set_defaults(target="reference", floats="exact")


def given_inputs(args: argparse.Namespace, model: Model) -> list[Array]:
    """The inputs from files; none if the bench is to draw them."""
    return read_inputs(args, model, args.signature) if args.inputs else []


def tensor_type(text: str) -> TensorType:
    """By the schema's name or by oneop's short one, in any case."""
    types = {type.name.lower(): type for type in TensorType}
    short = {name: x.type for name, x in vars(spec).items() if isinstance(x, spec.Spec)}
    if (type := (types | short).get(text.lower())) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a type, such as int8, int16 or float32")
    return type

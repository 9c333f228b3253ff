"""The `--shape` option."""

import argparse
import re
from collections.abc import Sequence

from oneop.schema.errors import UsageError


def add_shapes(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument(
        "--shape",
        type=_named_shape,
        action="append",
        default=[],
        metavar="[NAME=]SIZES",
        help=f"{meaning}, as in tokens=1,128; may be repeated",
    )


def input_position(name: str, names: Sequence[str], free: Sequence[int]) -> int:
    """The input that a shape is for. It needs no name if only one input could be meant."""
    if name in names:
        return names.index(name)
    if name in map(str, range(len(names))):
        return int(name)
    candidates = free or range(len(names))
    if not name and len(candidates) == 1:
        return candidates[0]
    raise UsageError(f"--shape takes NAME=SIZES, where NAME is one of the inputs {list(names)}")


def _named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    parts = re.split("[,x]", sizes.strip("[]() "))
    if not all(part.strip().isdecimal() for part in parts):
        raise argparse.ArgumentTypeError(f"{sizes!r} is not a shape, such as 1,128")
    return name, tuple(map(int, parts))

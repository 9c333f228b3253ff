"""The arguments that name what a command writes. Every other file on the command line is an input."""

import argparse
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from oneop.schema.atomic import protect_inputs, require_not_an_input
from oneop.schema.errors import UsageError


def add_output(
    parser: argparse._ActionsContainer, *flags: str, may_replace: str | None = None, **options: Any
) -> None:
    """As `add_argument`, for a file or a folder. `may_replace` names an argument that is edited in place."""
    name = parser.add_argument(*flags, type=Path, **options).dest
    parser.set_defaults(
        output_arguments={**(parser.get_default("output_arguments") or {}), name: may_replace}
    )


@contextmanager
def guard_outputs(args: argparse.Namespace) -> Iterator[None]:
    """Refuses at once an output that is an input or another output, and protects the inputs meanwhile."""
    outputs = getattr(args, "output_arguments", {})
    others = [value for name, value in vars(args).items() if name not in (*outputs, *outputs.values())]
    with protect_inputs(*_possible_paths(others)):
        seen = set()
        for path in filter(None, (getattr(args, name) for name in outputs)):
            require_not_an_input(path)
            if (real := os.path.realpath(path)) in seen and (os.path.isfile(real) or not path.exists()):
                raise UsageError(f"{path} is named for two outputs, and one would overwrite the other")
            seen.add(real)
        yield


def _possible_paths(value: object) -> Iterator[str]:
    """An argument may be a path, `NAME=FILE`, `FILE.py:NAME`, or a command with files among its words."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _possible_paths(item)
    elif isinstance(value, str | Path):
        text = str(value)
        yield from (text, text.partition("=")[2], text.rpartition(":")[0])
        yield from (*re.split(r"""[\s="']+""", text), *re.split("""["']""", text))

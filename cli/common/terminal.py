"""Output for people and for programs. Text from a model is never markup or an escape code."""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.console import Console, detect_legacy_windows
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from rich.progress import Progress

_UNWRAPPED = 100_000  # columns, when the output goes to a file or a pipe


def plain(text: object) -> str:
    """The text on one line, with whatever a terminal would act on spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def say(text: object = "") -> None:
    """One line of a report."""
    print(plain(text))


def note(text: object) -> None:
    """One line on standard error, so that a report stays clean."""
    print(f"oneop: {plain(text)}", file=sys.stderr)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[str] = ()) -> None:
    """`right` names the columns to align to the right."""
    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(Text(plain(header)), justify="right" if header in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    console = Console(
        # An old Windows console would show the escape codes.
        color_system="auto" if sys.stdout.isatty() and not detect_legacy_windows() else None,
        width=None if sys.stdout.isatty() else _UNWRAPPED,
    )
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def progress_bars() -> "Progress":
    """On standard error, and only if that is a terminal."""
    from rich.progress import Progress  # few commands show progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


def print_json(report: object) -> None:
    print(to_json(report))


def to_json(report: object) -> str:
    """Strict JSON, which has no NaN or infinity: they are the strings "nan", "inf" and "-inf"."""
    return json.dumps(_jsonable(report), allow_nan=False)


def _jsonable(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if value.dtype.kind in "biu" else _jsonable(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")  # which no valid text can be mistaken for
    if isinstance(value, Enum | complex) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    return value

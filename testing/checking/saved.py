"""Clears the failures of an earlier search from a folder, and nothing else."""

import json
import re
from collections.abc import Callable
from pathlib import Path

from oneop.testing.cases.folder import INDEX, write_cases


def row_folder(row: str) -> str:
    """The subfolder of a sweep for a row such as `CONV_2D/int8`."""
    return row.replace("/", "_").lower()


def clear_failures(top: Path, is_stale: Callable[[str], bool]) -> None:
    """`is_stale` takes a row's name. A failure that the user has renamed or moved is theirs, and stays."""
    stale = []
    for index in (top / INDEX, *top.glob(f"*/{INDEX}"), *top.glob(f"*/*/{INDEX}")):
        if (row := _row_of(index)) and is_stale(row):
            place = f"{index.parent.relative_to(top).as_posix()}/"
            is_linked = index.parent.resolve() != top.resolve() / place
            if re.fullmatch(rf"\./|({re.escape(row_folder(row))}/)?(failure_\d+/)?", place) and not is_linked:
                stale.append(index.parent)
    if stale:
        write_cases(top, {}, remove=stale)


def _row_of(index: Path) -> str:
    try:
        return "/".join(json.loads(index.read_bytes())["failure"].split("/")[:2])
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ""

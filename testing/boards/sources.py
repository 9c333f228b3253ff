"""The runner's C sources, and the folder that an export writes them to."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib import resources
from pathlib import Path

from oneop.schema.atomic import Chunks, write_folder
from oneop.schema.errors import UsageError

from .fields import MARK, Struct

_FILE_SUFFIXES = (".h", ".hpp", ".c", ".inc", ".npz", ".py")  # of an export that is a single file
_TABLE_FILE = re.compile(r"(batch\d+|oneop_main)\.c")


def c_source(name: str) -> bytes:
    return resources.files(__package__).joinpath("c", name).read_bytes()


def runner_sources(struct: Struct, is_live: bool, has_floats: bool = False) -> dict[str, bytes]:
    """Firmware needs one file, so the core is joined with the live runner or the table's."""
    return ({} if is_live else {"oneop_main.c": c_source("table_main.c")}) | {
        "oneop_case.h": struct.header(has_floats, is_live).encode(),
        "oneop_runner.h": c_source("oneop_runner.h"),
        "oneop_runner.c": c_source("core.c") + c_source("live.c" if is_live else "table.c"),
    }


def write_export(folder: Path, sources: Mapping[str, Chunks], kernel: str) -> None:
    """Replaces an earlier export with all of its batches, but never a file of the user's."""
    if folder.suffix.lower() in _FILE_SUFFIXES:
        raise UsageError(f"a runner is several files, so name a folder; got {folder.name!r}")
    files = {folder / name: chunks for name, chunks in sources.items()}
    table = (path for path in folder.glob("*.c") if _TABLE_FILE.fullmatch(path.name))
    earlier = [path for path in dict.fromkeys([*files, *table]) if is_ours(path)]
    if not os.path.lexists(folder / "kernel.c"):
        files[folder / "kernel.c"] = [c_source(kernel)]
    write_folder(folder, files, earlier)


def is_ours(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(MARK)) == MARK.encode()
    return False

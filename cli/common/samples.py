"""Many runs' inputs, from any number of files and folders."""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

from oneop.schema.errors import UsageError
from oneop.schema.values import Array
from oneop.testing.models.endpoints import Endpoints

from .files import Named, read_file
from .inputs import InputFile, read_run, split_argument
from .terminal import note


def list_samples(arguments: list[str], inputs: Endpoints) -> list[list[InputFile]]:
    """The files of each run. An input with only one file gets it in every run."""
    named: dict[int | None, list[list[Path]]] = {}
    for position, path in (split_argument(argument, inputs) for argument in arguments):
        named.setdefault(position, []).append(_files_in(path))
    unnamed = named.pop(None, [])
    columns = [(position, [path for paths in lists for path in paths]) for position, lists in named.items()]
    free = len(inputs) - len(columns)
    if unnamed and (free <= 1 or _input_count(unnamed[0][0]) >= free):
        columns.append((None, [path for paths in unnamed for path in paths]))
    elif len(unnamed) > free or (len(unnamed) == 1 and len(unnamed[0]) > 1):
        raise UsageError(
            f"the model has {len(inputs)} inputs: give an .npz file for each run, or a folder for each input"
        )
    else:
        columns += [(None, paths) for paths in unnamed]
    counts = {len(paths) for _, paths in columns}
    if len(counts - {1}) > 1:
        raise UsageError(
            f"the inputs have different numbers of files: {[len(paths) for _, paths in columns]}"
        )
    return [
        [(position, paths[run % len(paths)]) for position, paths in columns]
        for run in range(max(counts, default=0))
    ]


def read_samples(
    args: argparse.Namespace, samples: list[list[InputFile]], inputs: Endpoints
) -> Iterator[list[Array]]:
    """Reads one run at a time, and leaves real values unrounded. A remark is made for the first file only."""
    made: set[str] = set()

    def remark_once(path: Path, remark: str) -> None:
        if remark not in made:
            made.add(remark)
            note(f"{path}: {remark}")

    return (read_run(args, files, inputs, remark_once, keeps_real=True) for files in samples)


def _files_in(path: Path) -> list[Path]:
    """A folder's files, with frame_2 before frame_10, as a model with state needs them."""
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in path.rglob("*")
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not files:
        raise UsageError(f"{path}: the folder holds no files")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def _input_count(path: Path) -> int:
    try:
        content = read_file(path)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return len(content) if isinstance(content, Named) else 1

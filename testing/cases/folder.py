"""The files of a saved case, and how they replace those of an earlier one."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from oneop.schema.atomic import write_folder

FORMAT = "oneop case"
INDEX, MODEL = "case.json", "model.tflite"


def tensor_file(run: int, side: str, position: int) -> str:
    """`side` is "inputs", "outputs", or "wrong" for what a backend gave."""
    return f"run{run}_{side.removesuffix('s')}{position}.bin"


def write_cases(top: Path, cases: Mapping[Path, Mapping[str, bytes]], remove: Iterable[Path] = ()) -> None:
    """Saves all or none. `cases` has the `Case.files()` for each folder, which is `top` or below it.

    The cases in the folders of `remove` are deleted. Files that no case lists are left alone.
    """
    files = {
        folder / name: [contents[name]]
        for folder, contents in cases.items()
        for name in _in_writing_order(contents)
    }
    folders = dict.fromkeys([*cases, *remove])
    write_folder(top, files, [folder / name for folder in folders for name in _listed_files(folder)])


def _in_writing_order(names: Iterable[str]) -> list[str]:
    """The index is first, since it shows that the rest are oneop's. A folder that has the model is whole."""
    return [INDEX, *(name for name in names if name not in (INDEX, MODEL)), MODEL]


def _listed_files(folder: Path) -> list[str]:
    """Those of the case in `folder`; none if its index is missing, damaged or some other program's."""
    try:
        index = json.loads((folder / INDEX).read_bytes())
        tensors = [
            tensor_file(number, side, position)
            for number, run in enumerate(index["runs"])
            for side in ("inputs", "outputs")
            for position in range(len(run[side]))
        ]
        if evidence := index.get("evidence"):
            tensors += [
                tensor_file(int(evidence["run"]), "wrong", k) for k in range(len(evidence["outputs"]))
            ]
        return _in_writing_order(tensors) if index["format"] == FORMAT else []
    except (OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return []

"""A folder of saved cases as C sources for a board: a runner, and tables that each fit a byte budget."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from oneop.schema.atomic import Chunks
from oneop.schema.errors import Error, UsageError
from oneop.testing.cases.case import Case, cases_in

from .c_table import TablePart, c_batch, table_part
from .entries import Entry, entries_of
from .fields import Struct
from .sources import runner_sources, write_export

BATCH_OPTIONS = ("budget", "ram", "split", "models")
_LARGE = 32  # a case is large if fewer of its size fill a batch
_TABLE_BYTES = 64  # the count of entries, and the table's own alignment


class Batch(NamedTuple):
    file: Path
    cases: list[Path]
    flash: int  # at most, in bytes
    ram: int  # for outputs and state, with their guard bytes


class LeftOut(NamedTuple):
    case: Path
    reason: str
    fits_alone: bool  # so that splitting would keep it


class Batches(NamedTuple):
    batches: list[Batch]
    left_out: list[LeftOut]


@dataclass
class _Bin:
    parts: dict[Path, TablePart] = field(default_factory=dict)
    constants: set[str] = field(default_factory=set)
    flash: int = _TABLE_BYTES

    def flash_with(self, part: TablePart) -> int:
        return self.flash + part.flash(self.constants)

    def add(self, case: Path, part: TablePart) -> None:
        self.flash, self.parts[case] = self.flash_with(part), part
        self.constants.update(part.constants)


def export_batches(
    cases: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    budget: int | None = None,
    ram: int | None = None,
    split: bool = False,
    models: bool = False,
) -> Batches:
    """`budget` bounds a table's bytes, and `ram` a case's outputs and state. `split` allows several tables.

    With `models`, a case is its model's file, for a runtime; otherwise it is an operator's parameters.
    """
    top, folder = Path(cases), Path(folder)
    if split and budget is None:
        raise UsageError("splitting needs a budget for each batch")
    runs = {case: _entries(case, top, models) for case in cases_in(top)}
    entries = [entry for each in runs.values() for entry in each]
    struct = Struct.of(entries)
    bins, left_out = _pack(
        {case: table_part(struct, each) for case, each in runs.items()}, budget, ram, split
    )
    if not bins:
        raise UsageError(f"no case fits; {left_out[0].case}, for one: {left_out[0].reason}")
    files = {folder / f"batch{number}.c": each for number, each in enumerate(bins)}
    has_floats = any(buffer.has_floats for entry in entries for buffer in entry.buffers)
    runner = runner_sources(struct, is_live=False, has_floats=has_floats)
    sources: dict[str, Chunks] = {name: [content] for name, content in runner.items()}
    for path, each in files.items():
        sources[path.name] = (f"{line}\n".encode() for line in c_batch(list(each.parts.values())))
    write_export(folder, sources, "kernel.c")
    batches = [
        Batch(path, list(each.parts), each.flash, max(part.ram for part in each.parts.values()))
        for path, each in files.items()
    ]
    return Batches(batches, left_out)


def _entries(folder: Path, top: Path, models: bool) -> list[Entry]:
    case, name = Case.load(folder), folder.name if folder == top else folder.relative_to(top).as_posix()
    try:
        return list(entries_of(case, name, models))
    except Error as error:
        raise UsageError(f"cannot export {folder}: {error}") from error


def _pack(
    parts: dict[Path, TablePart], budget: int | None, ram: int | None, split: bool
) -> tuple[Sequence[_Bin], list[LeftOut]]:
    """Puts each case in the first batch with room. Large ones come last, or each would crowd out many."""
    bins: list[_Bin] = []
    left_out = []
    sizes = {case: _Bin().flash_with(part) for case, part in parts.items()}
    for case in sorted(parts, key=lambda case: budget is not None and sizes[case] > budget / _LARGE):
        part, alone = parts[case], sizes[case]
        if ram is not None and part.ram > ram:
            left_out.append(LeftOut(case, f"it needs {part.ram:,} bytes of RAM", fits_alone=False))
        elif budget is not None and alone > budget:
            left_out.append(LeftOut(case, f"it alone takes {alone:,} bytes", fits_alone=False))
        elif roomy := next((x for x in bins if budget is None or x.flash_with(part) <= budget), None):
            roomy.add(case, part)
        elif split or not bins:
            bins.append(_Bin())
            bins[-1].add(case, part)
        else:
            left_out.append(LeftOut(case, f"the batch has no room for its {alone:,} bytes", fits_alone=True))
    return bins, left_out

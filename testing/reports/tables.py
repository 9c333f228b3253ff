"""The tables of a page, as data. table.html.jinja draws them, and tables.js sorts, filters and folds them."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Cell:
    text: str = ""
    note: str = ""  # in small print, below the text
    value: float | None = None  # a number to sort by; the text is used without one
    is_status: bool = False  # it takes the colour of its row's status

    @property
    def sort_key(self) -> float | None:
        """The value, within what JavaScript parses."""
        most = sys.float_info.max
        return None if self.value is None else max(-most, min(float(self.value), most))


@dataclass(frozen=True)
class Row:
    id: str  # unique in the page, and never a user's text
    cells: Sequence[Cell]
    status: str = (
        ""  # its class, by which it is coloured and filtered: equal, differs, failed, skipped, worst
    )
    name: str = ""  # a tensor's name, whose scope the row folds into

    @property
    def scope(self) -> str:
        return scope_of(self.name)

    @property
    def name_parts(self) -> tuple[str, str]:
        """What the headings of its scopes already show, and the rest."""
        start = self.name.partition(";")[0].rfind("/") + 1
        return self.name[:start], self.name[start:]


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Row]
    name_column: int = 1  # each row's name is shown in this cell

    def is_numeric(self, column: int) -> bool:
        return any(row.cells[column].value is not None for row in self.rows)


def scope_of(name: str) -> str:
    """Converters join the names of fused operators with ";". PyTorch's end in a module and a counter."""
    first = name.partition(";")[0]
    return first if re.search(r";\d*$", name) else first.rpartition("/")[0]

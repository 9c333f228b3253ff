"""Numbers in text, as spreadsheets, NumPy, debuggers and people write them."""

import csv
import re
from dataclasses import dataclass

from ...schema.errors import UsageError

Number = bool | int | float | complex
_WRAPPING = re.compile(r"^[^=]*=\s*\{|^```\w*|[\[\]{}]")  # and a C declaration, and a Markdown fence
_COMMENT = re.compile(r"(?:^|\s)(?:#(?![A-Z/]+[/!?0A])|//).*")  # but #N/A and #DIV/0! are cells
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_WORDS = {"true": True, "false": False}


@dataclass(frozen=True)
class Table:
    rows: list[list[Number]]
    skipped: int  # lines of titles and headers
    has_decimal_commas: bool
    may_be_one_column: bool  # of numbers that a decimal comma split in two


def parse_table(text: str) -> Table:
    lines = [_WRAPPING.sub(" ", _COMMENT.sub("", line)) for line in text.replace("\ufeff", "").splitlines()]
    numbered = [(n, line) for n, line in enumerate(lines, 1) if line.strip(' \t,;|"\x1a\xa0')]
    skipped = next((k for k, (_, line) in enumerate(numbered) if _starts_with_number(line)), len(numbered))
    if not numbered[skipped:]:
        raise UsageError("no line of it starts with a number")
    separator = _separator([line for _, line in numbered[skipped:]])
    while skipped and _is_spoilt_row(numbered[skipped - 1], numbered[skipped], separator):
        skipped -= 1
    cells = _without_margins({n: _cells(line, separator, n) for n, line in numbered[skipped:]})
    has_decimal_commas = _has_decimal_commas(cells)
    rows = [[_cell(cell, n) for cell in row] for n, row in cells.items()]
    whole_lines = (re.fullmatch(r"[-+]?\d+(,\d+)?", line.strip()) for _, line in numbered[skipped:])
    return Table(rows, skipped, has_decimal_commas, max(map(len, rows)) == 2 and all(whole_lines))


def parse_number(text: str) -> Number | None:
    text = text.strip().lower().replace("\N{MINUS SIGN}", "-")
    if text in _WORDS or "_" in text or text.strip("+-()") == "j":
        return _WORDS.get(text)
    if re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?f", text):  # a C literal
        text = text[:-1]
    if re.fullmatch(r"[-+]?0x[0-9a-f]+", text):
        return int(text, 16)
    for kind in (int, float, complex) if "j" in text else (int, float):
        try:
            number: Number = kind(text)
            return -0.0 if text == "-0" else number
        except ValueError:
            continue
    return None


def _starts_with_number(line: str) -> bool:
    first = re.split(r'[\s,;|"]+', line.strip(' \t,;|"\xa0'), maxsplit=1)[0]
    return parse_number(first) is not None


def _is_spoilt_row(line: tuple[int, str], below: tuple[int, str], separator: str) -> bool:
    """Whether a line that starts with a word is data all the same, and so must not pass for a header."""
    cells, next_cells = (_cells(text, separator, number) for number, text in (line, below))
    return len(cells) == len(next_cells) and any(
        _starts_with_number(cell) and " " not in cell for cell in cells
    )


def _separator(lines: list[str]) -> str:
    """A comma is a decimal mark wherever something else sets the cells apart."""
    text = "\n".join(line.strip().rstrip(";") for line in lines)
    if re.search(r",(\s|$)", text):
        return ","
    spaced = '"' not in text and re.search(r"\d +[-+]?\d", text)
    return next((mark for mark in ";|\t" if mark in text), " " if spaced else ",")


def _cells(line: str, separator: str, number: int) -> list[str]:
    line = line.rstrip().rstrip(";")
    if '"' not in line:
        cells = line.split() if separator == " " else line.split(separator)
    else:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise UsageError(f"line {number}: {error}") from None
    if len(cells) == 1 or separator == "\t":
        return [word.strip('"') for cell in cells for word in cell.split() or [""]]
    return [cell.strip() for cell in cells]


def _without_margins(rows: dict[int, list[str]]) -> dict[int, list[str]]:
    """Drops the columns that are empty in every row, and separators that end a line."""
    used = {k for row in rows.values() for k, cell in enumerate(row) if cell}
    rows = {n: [cell for k, cell in enumerate(row) if k in used] for n, row in rows.items()}
    # A last row with no separator after it is how wrapped C arrays end; otherwise a gap is a lost value.
    ends_lines = all(not row[-1] for row in list(rows.values())[:-1] if row) and len(rows) > 1
    return {n: row[:-1] if ends_lines and row and not row[-1] else row for n, row in rows.items()}


def _has_decimal_commas(rows: dict[int, list[str]]) -> bool:
    """Refuses a comma inside a number unless it can only be a decimal mark."""
    cells = [(n, cell) for n, row in rows.items() for cell in row]
    marked = [(n, cell) for n, cell in cells if _DECIMAL_COMMA.fullmatch(cell)]
    has_points = any("." in cell for _, cell in cells)
    if marked and (has_points or all(_MAY_BE_THOUSANDS.fullmatch(cell) for _, cell in marked)):
        raise UsageError(
            f"line {marked[0][0]}: the comma in {marked[0][1]!r} could mark decimals or thousands. "
            "Write numbers with a decimal point and no grouping"
        )
    return bool(marked)


def _cell(cell: str, line: int) -> Number:
    number = parse_number(cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell)
    if number is None:
        raise UsageError(
            f"line {line}: " + (f"{cell!r:.40} is not a number" if cell else "a value is missing")
        )
    return number

"""Numbers in text: a table, as spreadsheets and people write it, or an array, as programs do."""

import csv
import re

from oneop.schema.errors import UsageError

from .literals import find_literal
from .numbers import Number, Numbers, number_on_line, parse_number

_SPREADSHEET_ERROR = r"#(?:N/\w|NV\b|[^\sa-z]+[!?])"  # such as #N/A and #DIV/0!
_COMMENT = re.compile(
    rf"/\*[\s\S]*?(?:\*/|\Z)|//.*|(?<!\S)(?!{_SPREADSHEET_ERROR})#.*"
    r"|\ufeff"  # where files with byte order marks were joined
    r"|^```\w*|^(?=.*\|)(?=.*---)[-|: ]+$",  # Markdown's fence, and the rule below a table's header
    re.MULTILINE,
)
# The start of a number, a mark with no letters, or a name for a missing value.
_DATA = re.compile(rf"\W*\d|\W+$|{_SPREADSHEET_ERROR}|(?i:\W*(n/?a|null|none|nil|missing)\W*$)")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_PADDING = ' \t,;|"\x1a\xa0'

Rows = dict[int, list[str]]  # cells by line number


def parse_text(text: str) -> Numbers:
    text = _COMMENT.sub(_blanked, text)
    return find_literal(text) or _parse_table(text)


def _blanked(comment: re.Match[str]) -> str:
    """Keeps the lines' numbers."""
    if comment[0].startswith("/*") and not comment[0].endswith("*/"):
        raise UsageError("a comment that starts with /* never ends")
    return " " + "\n" * comment[0].count("\n")


def _parse_table(text: str) -> Numbers:
    numbered = enumerate(text.split("\n"), 1)
    # An empty pair of quotes is how a lone column's missing value is saved.
    lines = {n: line for n, line in numbered if line.strip(_PADDING) or line == '""'}
    separator = _separator([line for line in lines.values() if _DATA.match(line.strip(_PADDING))])
    rows = {n: _cells(line, separator, n) for n, line in lines.items()}
    first = next((n for n, row in rows.items() if _holds_data(row)), None)
    if first is None:
        raise UsageError("it holds no numbers")
    header = [lines[n].strip() for n in rows if n < first]
    rows = _without_margins({n: _split_at_spaces(row, separator) for n, row in rows.items() if n >= first})
    is_wrapped = _is_wrapped(rows)
    if is_wrapped:
        rows = {n: row if row[-1] else row[:-1] for n, row in rows.items()}
    remarks = [f"skipped the header {line!r:.60}" for line in header]
    if _has_decimal_commas(rows):
        remarks.append("read commas as decimal marks")
    values = [_number(cell, n, n == first) for n, row in rows.items() for cell in row]
    is_bytes = all(re.fullmatch(r"0x\w\w", cell) for row in rows.values() for cell in row)
    width = len(rows[first])
    uneven = next((n for n, row in rows.items() if len(row) != width), None)
    if is_wrapped or (len(rows) == 1 and not header):
        return Numbers(values, (len(values),), remarks, is_bytes=is_bytes)
    if uneven:
        flaw = f"line {first} has {width} values and line {uneven} has {len(rows[uneven])}"
        return Numbers(values, (len(values),), remarks, is_bytes=is_bytes, doubt=flaw)
    doubt = None if header else _pandas_header(rows)
    return Numbers(values, (len(rows), width), remarks, is_bytes=is_bytes, doubt=doubt)


def _pandas_header(rows: Rows) -> str | None:
    """pandas heads unnamed columns 0, 1, 2 and so on. A table that counts on from there is data."""
    (number, first), *others = rows.items()
    below = [cell for _, row in others for cell in row]
    if not below or first != list(map(str, range(len(first)))) or below[0] == str(len(first)):
        return None
    if len(first) == 1 and not all("." in cell for cell in below):
        return None
    return (
        f"line {number} could be data, or the header that pandas writes. If it is a header, delete it or "
        "save with header=False; if it is data, put a line of column names above it"
    )


def _separator(lines: list[str]) -> str:
    """A comma is a decimal mark wherever something else sets the cells apart."""
    text = "\n".join(line.strip().rstrip(";") for line in lines)
    if re.search(r",(\s|$)", text):
        return ","
    is_spaced = "," not in text or ('"' not in text and re.search(r"\d +[-+]?\d", text))
    return next((mark for mark in ";|\t" if mark in text), " " if is_spaced else ",")


def _cells(line: str, separator: str, number: int) -> list[str]:
    line = line.strip() if separator == " " else line
    if '"' not in line:
        line = line if separator == ";" else line.rstrip(";")
        cells = line.split() if separator == " " else line.split(separator)
    else:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise UsageError(f"line {number}: {error}") from None
    return [cell.strip() for cell in cells]


def _holds_data(row: list[str]) -> bool:
    return not any(row) or any(_DATA.match(cell) or parse_number(cell) is not None for cell in row)


def _split_at_spaces(row: list[str], separator: str) -> list[str]:
    """Spaces may stand in for tabs, and for the separator on a line that has none."""
    if len(row) == 1 or separator == "\t":
        return [word for cell in row for word in cell.split() or [""]]
    return row


def _without_margins(rows: Rows) -> Rows:
    """Drops the empty columns to the left and right of a table."""
    used = [k for row in rows.values() for k, cell in enumerate(row) if cell] or [0]
    is_even = len({len(row) for row in rows.values()}) == 1
    columns = slice(min(used), max(used) + 1 if is_even else None)
    return {n: row[columns] or [""] for n, row in rows.items()}


def _is_wrapped(rows: Rows) -> bool:
    """Whether this is one list, with a separator at the end of each full line, as in C."""
    *full, last = rows.values()
    return bool(full) and all(not row[-1] and len(row) > len(last) for row in full)


def _has_decimal_commas(rows: Rows) -> bool:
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


def _number(cell: str, line: int, is_first_line: bool) -> Number:
    advice = ". If the line is a title or a header, start it with '# '" if is_first_line else ""
    return number_on_line(cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell, line, advice)

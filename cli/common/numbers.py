"""How one number is spelled, and what a text file's numbers come to."""

import re
from dataclasses import dataclass, field

from oneop.schema.errors import UsageError
from oneop.schema.values import Shape

Number = bool | int | float | complex
_WORDS = {"true": True, "false": False}


@dataclass(frozen=True)
class Numbers:
    values: list[Number]  # in row-major order
    shape: Shape  # one dimension for a flat list, and two for a table
    remarks: list[str] = field(default_factory=list)
    type_name: str | None = None  # as NumPy names it, if the text declares an integer type
    is_bytes: bool = False  # all are pairs of hex digits, as xxd writes them
    doubt: str | None = None  # why the lines cannot be trusted to size a free dimension


def parse_number(text: str) -> Number | None:
    text = text.strip().lower().replace("\N{MINUS SIGN}", "-")
    if text in _WORDS or "_" in text or text.strip("+-()") == "j":
        return _WORDS.get(text)
    try:
        if literal := re.fullmatch(r"([-+]?0x[0-9a-f]+)u?l{0,2}", text):
            return int(literal[1], 16)
        if literal := re.fullmatch(r"([-+]?0x[0-9a-f.]+p[-+]?\d+)f?", text):
            return float.fromhex(literal[1])
    except (ValueError, OverflowError):
        return None
    if re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?f", text):  # a C literal
        text = text[:-1]
    for kind in (int, float, complex) if "j" in text else (int, float):
        try:
            number: Number = kind(text)
            return -0.0 if text == "-0" else number
        except ValueError:
            continue
    return None


def check_not_elided(text: str, line: int) -> None:
    if text in ("...", "\N{HORIZONTAL ELLIPSIS}"):
        raise UsageError(
            f"line {line}: '...' stands for values that were left out. Save the array with numpy.save"
        )


def number_on_line(text: str, line: int, advice: str = "") -> Number:
    number = parse_number(text)
    if number is not None:
        return number
    check_not_elided(text, line)
    fault = f"{text!r:.40} is not a number" if text else "a value is missing"
    raise UsageError(f"line {line}: {fault}{advice}")

"""A report as one HTML page with nothing to fetch. Its template extends page.html.jinja."""

import base64
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any


def render_page(
    template: str, *, title: str, status: str, summary: Sequence[str], links: Mapping[str, str], **values: Any
) -> str:
    """`template` is a path in `oneop.testing`.

    `summary` starts with the verdict. A phrase in it that is a key of `links` leads to the row with that id.
    """
    import jinja2  # few runs make a page, so the others are spared the import

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read),
        autoescape=True,
        finalize=_finalized,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = _read("reports/tables.js")
    return environment.get_template(template).render(
        values,
        title=title,
        status=status,
        summary=[list(_linked(line, links)) for line in summary],
        style=_read("reports/page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _read(path: str) -> str:
    return files("oneop.testing").joinpath(path).read_text("utf-8")


def _linked(line: str, links: Mapping[str, str]) -> Iterator[tuple[str, str | None]]:
    """The pieces of a line, each with the id that it leads to. A phrase may start a sentence."""
    forms = {
        form: row for x, row in links.items() for form in (x, x[:1].upper() + x[1:]) if x and form in line
    }
    phrases = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    for position, piece in enumerate(re.split(rf"(?<!\w)({phrases})(?!\w)", line) if forms else [line]):
        yield piece, forms[piece] if position % 2 else None


def printable(value: object) -> str:
    """Spells out the control characters in text."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def _finalized(value: object) -> object:
    """What a macro has rendered is left as it is."""
    return value if hasattr(value, "__html__") else printable(value)

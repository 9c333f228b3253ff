"""A report as one HTML page, with no script and nothing to fetch. Its template extends page.html.jinja."""

from importlib.resources import files
from typing import Any


def render_page(template: str, **values: Any) -> str:
    """`template` is a path in `oneop.testing`. Every page takes a `title`, a `status` and a `summary`."""
    import jinja2  # few runs make a page, so the others are spared the import

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: files("oneop.testing").joinpath(name).read_text("utf-8")),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values)


def _printable(value: object) -> object:
    """Spells out the control characters in text. What a macro has rendered is left as it is."""
    if hasattr(value, "__html__"):
        return value
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))

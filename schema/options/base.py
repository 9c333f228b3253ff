"""What every options table is."""

from dataclasses import field, fields
from typing import Any

from oneop.schema.codec import Table
from oneop.schema.records import dataclass

_NAMES_SUBGRAPHS = "names subgraphs"


@dataclass
class Options(Table):
    """The settings of one operator."""


def subgraph() -> Any:
    """A field that holds the index of a subgraph."""
    return field(default=0, metadata={_NAMES_SUBGRAPHS: True})


def subgraphs() -> Any:
    """A field that holds a list of them."""
    return field(default_factory=list, metadata={_NAMES_SUBGRAPHS: True})


def subgraph_fields(options: Options | None) -> dict[str, int | list[int]]:
    """The options that hold indices of subgraphs."""
    declared = fields(options) if options else ()
    return {each.name: getattr(options, each.name) for each in declared if _NAMES_SUBGRAPHS in each.metadata}


def called_subgraphs(options: Options | None) -> list[int]:
    """The indices that those options hold, in their order."""
    named = subgraph_fields(options).values()
    return [index for value in named for index in (value if isinstance(value, list) else [value])]

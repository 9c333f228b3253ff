"""What every options table is."""

from dataclasses import dataclass

from ..codec import HoldsViews


@dataclass
class Options(HoldsViews):
    """The settings of one operator."""


def subgraph_fields(options: Options | None) -> dict[str, int | list[int]]:
    """The options that hold indices of subgraphs."""
    return {name: value for name, value in vars(options).items() if "subgraph" in name} if options else {}

"""What every options table is."""

from dataclasses import dataclass

from ..codec import HoldsViews


@dataclass
class Options(HoldsViews):
    """The settings of one operator."""

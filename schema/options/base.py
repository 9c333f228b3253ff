"""What every options table is."""

from dataclasses import dataclass


@dataclass
class Options:
    """The settings of one operator."""

"""Counts and lists as messages and reports word them."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    """As in "1 run" and "2,000 runs"."""
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def listed(first: Sequence[str], total: int) -> str:
    """The first few of `total` things, as in "a, b and 3 more"."""
    return ", ".join(first) + (f" and {total - len(first):,} more" if total > len(first) else "")

"""Small graphs for finding the faults between operators, grown from the one-op generators."""

from .generated import GeneratedGraph
from .searcher import DEFAULT_GRAPHS, GraphSearch

__all__ = ["DEFAULT_GRAPHS", "GeneratedGraph", "GraphSearch"]

"""Draws one-op cases from the generators: their named choices, pins, coverage of pairs and size limits."""

from .draw import Recipe
from .pins import parse_pins
from .searcher import DEFAULT_CASES, LazyFeatureSpace, cases, feature_space

__all__ = ["DEFAULT_CASES", "LazyFeatureSpace", "Recipe", "cases", "feature_space", "parse_pins"]

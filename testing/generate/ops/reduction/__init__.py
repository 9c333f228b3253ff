"""Generators for the operators that combine values along an axis."""

"""Generators for the operators that pick boxes."""

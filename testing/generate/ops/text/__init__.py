"""Generators for the text operators."""

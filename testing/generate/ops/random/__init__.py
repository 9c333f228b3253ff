"""Generators for the random operators."""

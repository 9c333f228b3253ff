"""Generators for the signal operators."""

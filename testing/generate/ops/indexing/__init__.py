"""Generators for the operators that read or write at indices."""

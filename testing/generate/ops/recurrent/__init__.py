"""Generators for the operators that keep a state between steps."""

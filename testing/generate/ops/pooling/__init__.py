"""Generators for the operators that slide a window without weights."""

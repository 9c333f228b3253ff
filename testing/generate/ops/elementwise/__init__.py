"""Generators for the operators that work value by value."""

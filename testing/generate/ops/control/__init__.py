"""Generators for control flow and resource variables."""

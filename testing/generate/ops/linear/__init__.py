"""Generators for convolutions and matrix products."""

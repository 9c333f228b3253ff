"""Generators for the custom operators of language models."""

"""Edits of an existing model."""

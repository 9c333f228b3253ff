"""Compares a model's results with another runtime's, or with those of a rewritten model."""

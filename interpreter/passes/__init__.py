"""Rewrites of a model that keep its results."""

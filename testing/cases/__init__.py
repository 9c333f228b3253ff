"""Saved cases: a model with its inputs and golden outputs."""

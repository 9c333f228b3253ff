"""Runs a model while keeping every tensor, and gives each operator's own model and parameters."""

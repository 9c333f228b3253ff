"""Searches for a small model on which a user's kernel is wrong."""

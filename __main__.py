"""Lets `python -m oneop` stand for the `oneop` command."""

"""Checks a backend on many operators and types, with the reports that a nightly job needs."""

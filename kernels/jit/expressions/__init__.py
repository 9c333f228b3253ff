"""Expressions of elementwise functions over strided views, and the code that computes them."""

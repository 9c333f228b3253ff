"""Tensors, the memory plan, and execution."""

"""Tools for testing operators and kernels."""

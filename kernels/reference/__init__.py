"""Prepare rules and NumPy kernels, a module for each family. The registry imports them all."""

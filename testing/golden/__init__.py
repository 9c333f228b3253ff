"""Golden values: saved cases, and exports for C and NumPy."""

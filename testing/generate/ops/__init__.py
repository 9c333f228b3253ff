"""The generators of each operator, in a folder per family."""

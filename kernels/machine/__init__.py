"""The machine that kernels run on: what it has, its memory, and what a model may ask of it."""

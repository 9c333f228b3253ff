"""Kernels that are compiled to machine code. The registry imports every module here."""

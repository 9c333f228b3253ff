"""Builds models, with the outputs and options that the interpreter's own rules infer."""

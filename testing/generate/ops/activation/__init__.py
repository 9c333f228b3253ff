"""Generators for softmax. The activations of one value are with the other unary operators."""

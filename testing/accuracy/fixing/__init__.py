"""Finds the layers whose move to float or 16 bits restores the accuracy of a quantized model."""

"""The runner in C: its core, its two front ends, and start-up code."""

"""The `.tflite` file: its tables, reading and writing them, and assembling graphs."""

from .process import sources  # noqa: F401 - it must see the files before any of them is loaded

"""The `.tflite` file: its tables, reading and writing them, and assembling graphs."""

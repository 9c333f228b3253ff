"""A kernel in C as a backend: it gets its cases at run time, on the host, an emulator or a board."""

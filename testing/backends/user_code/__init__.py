"""A user's Python function or object as a backend, with the guards that catch its memory faults."""

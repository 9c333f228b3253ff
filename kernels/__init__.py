"""What each operator computes. The modules here are the interface that a kernel's author uses."""

from oneop.schema.process import sources  # noqa: F401 - it must see the files before any of them is loaded

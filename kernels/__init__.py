"""What each operator computes: the registry, prepare rules, and the kernels of every target."""

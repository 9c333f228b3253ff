"""Living in someone else's process, which may fork, flush subnormals to zero, or outlast an upgrade."""

"""Makes a failing case smaller while it still fails in the same way."""

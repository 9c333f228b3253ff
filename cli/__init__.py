"""The `oneop` command."""

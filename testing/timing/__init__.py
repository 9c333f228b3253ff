"""How long a model takes, for `oneop bench`."""

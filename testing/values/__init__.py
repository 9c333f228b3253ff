"""Arrays of values: results, comparing them, and where they differ. Nothing here runs a model."""

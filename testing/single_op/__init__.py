"""A model of one operator, called like a function."""

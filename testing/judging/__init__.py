"""Says whether an answer is right for a case, and how it is wrong."""

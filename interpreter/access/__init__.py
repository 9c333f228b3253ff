"""How a user reaches a graph: its tensors' values, their details, and its signatures."""

"""Valid random models with their inputs: one operator from each generator, and graphs grown from those."""

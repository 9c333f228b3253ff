"""Random valid one-op models with their inputs. A module for each family registers its generators."""

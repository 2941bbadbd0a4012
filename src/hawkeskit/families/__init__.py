"""The families of models: each one's likelihood, and its search for the maximum."""

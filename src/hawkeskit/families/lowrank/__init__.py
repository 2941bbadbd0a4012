"""A branching matrix of non-negative factors."""

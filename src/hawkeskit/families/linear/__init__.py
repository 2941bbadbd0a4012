"""A dense branching matrix and no link."""

"""A signed dense matrix under a link."""

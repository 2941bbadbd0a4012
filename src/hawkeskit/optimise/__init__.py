"""Maximising a likelihood, whatever its family."""

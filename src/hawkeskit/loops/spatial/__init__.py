"""Sums over pairs of events, for which places allow no recursion."""

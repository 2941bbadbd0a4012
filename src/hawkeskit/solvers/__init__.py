"""Maximising a likelihood. Nothing here knows which engine supplies the sums."""

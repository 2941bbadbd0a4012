"""Loops for an intensity that is linear in the state."""

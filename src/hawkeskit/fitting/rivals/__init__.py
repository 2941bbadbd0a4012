"""Explanations that imitate excitation, and the one that the events support."""

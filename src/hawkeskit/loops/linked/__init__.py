"""Loops for an intensity under a link."""

"""Marks: how a number that comes with each event sets how strongly it excites."""

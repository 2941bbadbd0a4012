"""Errors and tests of a fit with places."""

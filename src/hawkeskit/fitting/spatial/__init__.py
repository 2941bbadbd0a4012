"""Fits of times and places, and their claims."""

"""Kernels: the density of the delay between an event and one that it triggers."""

"""Hot loops, compiled by Numba: plain functions of plain arrays."""

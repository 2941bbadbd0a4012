"""Matplotlib plots. Each takes `ax`, or makes one, and returns it.

What is drawn is bounded, whatever the data: long series are averaged in bins, and of many types
only the leading ones are shown.
"""

from hawkeskit.plots.delays import kernels
from hawkeskit.plots.links import branching, network
from hawkeskit.plots.maps import map, places
from hawkeskit.plots.series import baseline, counts, forecast, gain, intensity, qq
from hawkeskit.plots.weights import marks

__all__ = [
    "baseline",
    "branching",
    "counts",
    "forecast",
    "gain",
    "intensity",
    "kernels",
    "map",
    "marks",
    "network",
    "places",
    "qq",
]

"""Exact, fast fitting and simulation of multivariate Hawkes processes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hawkeskit.errors import ConvergenceWarning, ExplosionError, InputError

if TYPE_CHECKING:
    from hawkeskit.data.events import Events
    from hawkeskit.explorer.page import explore
    from hawkeskit.fitting.fit import fit
    from hawkeskit.fitting.result import Fit
    from hawkeskit.model import Hawkes, load
    from hawkeskit.parts.custom import Kernel
    from hawkeskit.parts.kernels import Exponential
    from hawkeskit.parts.links import Exp, Sigmoid, Softplus
    from hawkeskit.reading.read import read_events
    from hawkeskit.reading.write import write_events
    from hawkeskit.report.page import make_report

__version__ = "0.1.0"
__all__ = [
    "ConvergenceWarning",
    "Events",
    "Exp",
    "ExplosionError",
    "Exponential",
    "Fit",
    "Hawkes",
    "InputError",
    "Kernel",
    "Sigmoid",
    "Softplus",
    "explore",
    "fit",
    "load",
    "make_report",
    "read_events",
    "write_events",
]

# Names load on first use, so that `--help` waits for neither Numba nor Polars.
_HOMES = {
    "Events": "data.events",
    "Exp": "parts.links",
    "make_report": "report.page",
    "Exponential": "parts.kernels",
    "Fit": "fitting.result",
    "Hawkes": "model",
    "Kernel": "parts.custom",
    "Sigmoid": "parts.links",
    "Softplus": "parts.links",
    "explore": "explorer.page",
    "fit": "fitting.fit",
    "load": "model",
    "read_events": "reading.read",
    "write_events": "reading.write",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "plots":
            return import_module("hawkeskit.plots")
        if name not in _HOMES:
            raise AttributeError(f"module 'hawkeskit' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"hawkeskit.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__

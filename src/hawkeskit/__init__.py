"""Exact, fast fitting and simulation of multivariate Hawkes processes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hawkeskit import forks as _forks  # noqa: F401  (it must be there before any fork)
from hawkeskit.errors import ConvergenceWarning, ExplosionError, InputError

if TYPE_CHECKING:
    from hawkeskit.data.events import Events
    from hawkeskit.explorer.page import explore
    from hawkeskit.fitting.etas import fit_etas
    from hawkeskit.fitting.fit import fit
    from hawkeskit.fitting.ladder import choose
    from hawkeskit.fitting.many import fit_each
    from hawkeskit.fitting.result import Fit
    from hawkeskit.model import Hawkes, load
    from hawkeskit.parts.baselines.covariates import Covariates
    from hawkeskit.parts.baselines.shapes import Periodic, Steps, Trend
    from hawkeskit.parts.kernels.delay import Delay
    from hawkeskit.parts.kernels.erlang import Exponential, FreeForm
    from hawkeskit.parts.kernels.expansion import Erlang
    from hawkeskit.parts.kernels.functions import Kernel
    from hawkeskit.parts.kernels.powerlaw import PowerLaw
    from hawkeskit.parts.links import Exp, Sigmoid, Softplus
    from hawkeskit.parts.marks.distributions import GutenbergRichter
    from hawkeskit.parts.marks.rules import Marks
    from hawkeskit.parts.penalties import L1, Ridge
    from hawkeskit.reading.read import read_events
    from hawkeskit.reading.write import write_events
    from hawkeskit.report.page import make_report
    from hawkeskit.sources.scan import scan_events
    from hawkeskit.tracker import Tracker

__version__ = "0.2.0"
__all__ = [
    "L1",
    "ConvergenceWarning",
    "Covariates",
    "Delay",
    "Erlang",
    "Events",
    "Exp",
    "ExplosionError",
    "Exponential",
    "Fit",
    "FreeForm",
    "GutenbergRichter",
    "Hawkes",
    "InputError",
    "Kernel",
    "Marks",
    "Periodic",
    "PowerLaw",
    "Ridge",
    "Sigmoid",
    "Softplus",
    "Steps",
    "Tracker",
    "Trend",
    "choose",
    "explore",
    "fit",
    "fit_each",
    "fit_etas",
    "load",
    "make_report",
    "read_events",
    "scan_events",
    "write_events",
]

# Names load on first use, so that `--help` waits for neither Numba nor Polars.
_HOMES = {
    "Tracker": "tracker",
    "fit_each": "fitting.many",
    "scan_events": "sources.scan",
    "Covariates": "parts.baselines.covariates",
    "Periodic": "parts.baselines.shapes",
    "Steps": "parts.baselines.shapes",
    "Trend": "parts.baselines.shapes",
    "FreeForm": "parts.kernels.erlang",
    "PowerLaw": "parts.kernels.powerlaw",
    "Marks": "parts.marks.rules",
    "GutenbergRichter": "parts.marks.distributions",
    "L1": "parts.penalties",
    "Ridge": "parts.penalties",
    "choose": "fitting.ladder",
    "fit_etas": "fitting.etas",
    "Events": "data.events",
    "Exp": "parts.links",
    "make_report": "report.page",
    "Exponential": "parts.kernels.erlang",
    "Fit": "fitting.result",
    "Hawkes": "model",
    "Kernel": "parts.kernels.functions",
    "Delay": "parts.kernels.delay",
    "Erlang": "parts.kernels.expansion",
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

"""Exact, fast fitting and simulation of multivariate Hawkes processes."""

from hawkeskit import forks as _forks  # noqa: F401  (it must be there before any fork)
from hawkeskit.errors import ConvergenceWarning, ExplosionError, InputError

# Names load on first use, so that `--help` waits for neither Numba nor Polars.
lazy import hawkeskit.plots as plots  # noqa: F401
lazy from hawkeskit.analysis.correlogram import correlogram
lazy from hawkeskit.data.events import Events
lazy from hawkeskit.explorer.page import explore
lazy from hawkeskit.fitting.choose import choose
lazy from hawkeskit.fitting.compare import compare
lazy from hawkeskit.fitting.complete import completeness
lazy from hawkeskit.fitting.etas import fit_etas
lazy from hawkeskit.fitting.fit import fit
lazy from hawkeskit.fitting.folds import cross_validate
lazy from hawkeskit.fitting.many import fit_each
lazy from hawkeskit.fitting.result import Fit
lazy from hawkeskit.loading import load
lazy from hawkeskit.model import Hawkes
lazy from hawkeskit.parts.baselines.covariates import Covariates
lazy from hawkeskit.parts.baselines.gain import HiddenGain
lazy from hawkeskit.parts.baselines.shapes import Periodic, Steps, Trend
lazy from hawkeskit.parts.baselines.since_last import SinceLast
lazy from hawkeskit.parts.kernels.delay import Delay
lazy from hawkeskit.parts.kernels.erlang import Exponential, FreeForm
lazy from hawkeskit.parts.kernels.expansion import Erlang
lazy from hawkeskit.parts.kernels.functions import Kernel
lazy from hawkeskit.parts.kernels.powerlaw import PowerLaw
lazy from hawkeskit.parts.kernels.smooth import Smooth
lazy from hawkeskit.parts.kernels.tapered import TaperedPowerLaw
lazy from hawkeskit.parts.links import Exp, Sigmoid, Softplus
lazy from hawkeskit.parts.marks.completeness import Completeness
lazy from hawkeskit.parts.marks.distributions import GutenbergRichter
lazy from hawkeskit.parts.marks.rules import Marks
lazy from hawkeskit.parts.penalties import L1, GroupL1, Ridge
lazy from hawkeskit.parts.spatial.backgrounds import Grid, Smoothed, Uniform
lazy from hawkeskit.parts.spatial.kernels import SpatialGaussian, SpatialPowerLaw
lazy from hawkeskit.reading.read import read_events
lazy from hawkeskit.reading.write import write_events
lazy from hawkeskit.report.page import make_report
lazy from hawkeskit.sources.scan import scan_events
lazy from hawkeskit.spatial_model import SpatialHawkes
lazy from hawkeskit.tracker import Tracker

__version__ = "0.2.0"
__all__ = [
    "L1",
    "Completeness",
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
    "Grid",
    "GroupL1",
    "GutenbergRichter",
    "Hawkes",
    "HiddenGain",
    "InputError",
    "Kernel",
    "Marks",
    "Periodic",
    "PowerLaw",
    "Ridge",
    "Sigmoid",
    "SinceLast",
    "Smooth",
    "Smoothed",
    "Softplus",
    "SpatialGaussian",
    "SpatialHawkes",
    "SpatialPowerLaw",
    "Steps",
    "TaperedPowerLaw",
    "Tracker",
    "Trend",
    "Uniform",
    "choose",
    "compare",
    "completeness",
    "correlogram",
    "cross_validate",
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


def __dir__() -> list[str]:
    return __all__

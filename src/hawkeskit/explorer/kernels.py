"""A kernel as the page takes it: Erlang densities to run, and arguments to write as Python."""

import math
from typing import Any

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.model import Hawkes
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.erlang import Exponential, FreeForm
from hawkeskit.parts.kernels.powerlaw import PowerLaw
from hawkeskit.parts.kernels.smooth import Smooth
from hawkeskit.parts.kernels.tapered import TaperedPowerLaw

_NAMED = (Exponential, FreeForm, Smooth, PowerLaw, TaperedPowerLaw)
# The power of the page's speed that multiplies each argument.
_POWERS = {"decay": 1} | dict.fromkeys(("shortest", "longest", "offset", "horizon", "taper"), -1)


def split_branching(branching: Floats) -> tuple[Floats, Floats]:
    """Each pair's total, which its slider sets, and each term's share of that."""
    sizes = np.abs(branching)
    totals = branching.sum(axis=0)
    # Terms that cancel have no total to be shares of.
    cancels = np.abs(totals) <= 1e-9 * sizes.sum(axis=0)
    totals = np.where(cancels, sizes.sum(axis=0) / 2, totals)
    # A pair with no effect takes the shape of all pairs together.
    usual = sizes.sum(axis=(1, 2), keepdims=True) if sizes.any() else np.ones((len(sizes), 1, 1))
    shares = branching / np.where(totals == 0, 1, totals)
    return totals, np.where(totals == 0, usual / usual.sum(), shares)


def kernel_settings(kernel: Delay, mix: Floats, span: float) -> dict[str, Any]:
    """For a branching of 1 in every pair, shared among the terms by `mix`."""
    components = _components(kernel, mix, span)
    positive = _positive_masses(kernel, mix)
    return {
        "name": type(kernel).__name__ if type(kernel) in _NAMED else None,
        "arguments": [
            (name, value, _POWERS.get(name, 0))
            for name, value in kernel.settings().items()
            if type(kernel) in _NAMED and value != math.inf
        ],
        "onField": kernel.shared_scales,
        "components": components,
        "mix": mix.reshape(len(mix), -1).tolist(),
        "positive": positive.ravel().tolist(),
        "negative": np.maximum(positive - mix.sum(axis=0), 0).round(12).ravel().tolist(),
        "totalMass": min(kernel.total_mass, 1e300),
    }


def _components(kernel: Delay, mix: Floats, span: float) -> list[list[dict[str, Any]]]:
    """For each target, its Erlang densities, with each source's share in them."""
    count = mix.shape[1]
    components: list[list[dict[str, Any]]] = [[] for _ in range(count)]
    for targets, own in kernel.groups(count):
        rates, maps, *_ = own.mixture(span)
        for term, order, lane in np.argwhere(maps[0]).tolist():
            by_source = np.broadcast_to(rates[:, lane], count)
            for rate in np.unique(by_source).tolist():
                shares = mix[term] * maps[0, term, order, lane] * (by_source == rate)
                for target in targets:
                    density = {"rate": rate, "stages": order + 1}
                    components[target].append(density | {"shares": shares[target].tolist()})
    return components


def _positive_masses(kernel: Delay, mix: Floats) -> Floats:
    if mix.min() >= 0:
        return np.ones(mix.shape[1:])
    return Hawkes(np.ones(mix.shape[1]), mix, kernel, link="relu").process.offspring.matrix

"""Any model as one that the page can run: few types, a constant baseline, and no marks."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.model import Hawkes
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.parts.process import Process

MAX_TYPES = 8
_MEAN_FIELD_STEPS = 400


class Reduction(NamedTuple):
    """`branching` has a matrix for each term, `rates` are about the types' mean rates, and `notes`
    tell the reader what differs from the model."""

    types: Ints
    baseline: Floats
    branching: Floats
    kernel: Delay
    rates: Floats
    notes: list[str]


def reduce_model(model: Hawkes) -> Reduction:
    process = model.process
    process.require_recursive()
    baseline = process.baseline * _mean_gain(process)
    # An infinite mean weight has nothing to stand for it.
    weights = np.where(np.isfinite(process.mean_weights), process.mean_weights, 1.0)
    rates, basis = _mean_rates(process, baseline, weights)
    types = np.sort(np.argsort(-rates, kind="stable")[:MAX_TYPES])
    notes = [*_baseline_notes(model), *_event_notes(model), *_kernel_notes(process.delay)]
    if types.size < model.n_types:
        unseen = rates * weights
        unseen[types] = 0
        baseline = baseline + process.excitation.apply(unseen)
        notes.insert(0, _types_note(model, basis))
    if process.low_rank:
        notes.append("The factors are multiplied out, so that each pair has its own slider.")
    pairs = types.repeat(types.size), np.tile(types, types.size)
    entries = np.stack([term.entries(*pairs) for term in process.terms])
    branching = entries.reshape(-1, types.size, types.size) * weights[types]
    kernel = _kernel_among(process.delay, types)
    return Reduction(types, baseline[types], branching, kernel, rates[types], notes)


def _mean_gain(process: Process) -> float:
    return float(process.gain.chances @ process.gain.levels) if process.gain else 1.0


def _mean_rates(process: Process, baseline: Floats, weights: Floats) -> tuple[Floats, str]:
    """Each type's rate, and what kind of rate that is."""
    link = process.named_link
    if process.linear and process.spectral_radius < 1:
        return process.offspring.total_effect(baseline), "long-run rate"
    rates = resting = link(baseline)
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(0 if process.linear else _MEAN_FIELD_STEPS):
            driven = link(baseline + process.excitation.apply(rates * weights))
            if np.allclose(driven, rates, rtol=1e-3, atol=0) and np.isfinite(driven).all():
                return driven, "approximate long-run rate"
            rates = rates + 0.1 * (driven - rates)
    return resting, "rate with no past events"


def _kernel_among(kernel: Delay, types: Ints) -> Delay:
    if not (isinstance(kernel, Exponential) and kernel.per):
        return kernel
    return replace(kernel, decay=kernel.decay[np.ix_(*[types] * kernel.decay.ndim)])


def _types_note(model: Hawkes, basis: str) -> str:
    return (
        f"Of {model.n_types:,} types, these {MAX_TYPES} have the highest {basis}. What the others "
        "add at that rate is part of the baselines here, so their bursts and the cascades through "
        f"them are left out. With them, the spectral radius is {model.spectral_radius:.3g}."
    )


def _baseline_notes(model: Hawkes) -> list[str]:
    return [
        f"This part of the baseline is held at its mean: {part.describe(model.clock)}."
        for part in model.baseline_parts
    ]


def _event_notes(model: Hawkes) -> list[str]:
    process = model.process
    notes = []
    if process.marks or process.weights:
        kind = "Marks" if process.marks else "Weights"
        if np.isfinite(process.mean_weights).all():
            weight = "its type's mean weight, which the sliders include"
        else:
            weight = "a weight of 1 where its type's mean weight is infinite"
        notes.append(f"{kind} are left out. Each event has {weight}, so bursts are more even.")
    if model.spatial_values:
        notes.append(
            "Places are left out. Rates are for the whole region, and the sliders count only the "
            "mean share of children that fall inside it."
        )
    if model.completeness is not None:
        notes.append("The magnitude of completeness is left out, so no event goes unrecorded.")
    return notes


def _kernel_notes(kernel: Delay) -> list[str]:
    if kernel.total_mass <= 1 + 1e-6:
        return []
    return [
        "As in the model, the branching, the spectral radius and the linear link's expected rates "
        "count only children within the kernel's horizon. The runs include later ones."
    ]

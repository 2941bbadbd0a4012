"""Maximum likelihood, from events to a result."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

import numpy as np

from hawkeskit.arrays import positive, whole
from hawkeskit.data.events import Events
from hawkeskit.data.labels import Labels
from hawkeskit.errors import InputError, listing
from hawkeskit.families.family import MAX_DENSE_TYPES
from hawkeskit.fitting.estimate import Stamps
from hawkeskit.fitting.recipe import Recipe, known_branching, structure_of
from hawkeskit.fitting.result import Fit
from hawkeskit.fitting.stored import fit_stored
from hawkeskit.model import Hawkes
from hawkeskit.optimise.significance import FOUND
from hawkeskit.optimise.symmetry import partners_of
from hawkeskit.parts.baselines.whole import as_baseline
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.parts.links import LinkLike, as_link
from hawkeskit.parts.marks.completeness import hiding_cut
from hawkeskit.parts.marks.rules import MarksLike, as_marks
from hawkeskit.parts.penalties import Penalty
from hawkeskit.parts.spatial.kernels import SpatialKernel
from hawkeskit.sources.stored import StoredEvents
from hawkeskit.ties.settle import TieRule, settle_ties
from hawkeskit.work import job
lazy from hawkeskit.fitting.spatial.fit import fit_in_space
lazy from hawkeskit.fitting.spatial.recipe import SpatialRecipe


def fit(
    events: Events | StoredEvents,
    *,
    kernel: Delay | None = None,
    baseline: Any = None,
    marks: MarksLike = None,
    space: SpatialKernel | None = None,
    background: Any = None,
    link: LinkLike = "linear",
    mask: Any = None,
    branching: Any = None,
    penalty: Penalty | None = None,
    symmetry: Mapping[Any, Any] | None = None,
    rank: int | None = None,
    symmetric: bool = False,
    diagonal: bool = False,
    tolerance: float | None = None,
    initial: Hawkes | None = None,
    engine: Literal["numba", "jax"] = "numba",
    ties: TieRule = "auto",
    tick: Any = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Find the maximum-likelihood model. It needs no starting values.

    Parameters
    ----------
    events
        From `Events` or `read_events`; or from `scan_events`, if they are too many for memory.
    kernel
        `Exponential`, `PowerLaw`, `FreeForm` or `Smooth`. Values that are given are held, and the
        rest learned. By default one decay, the best from the least interval to the longest
        sequence.
    baseline
        Parts that change with time, which add: `Steps`, `Trend`, `Periodic`, `Covariates` and
        `SinceLast`.
        `HiddenGain` multiplies them by a level that wanders, and differs by sequence.
        Or rates to hold: one for all types, or one for each, with None for those to fit.
    marks
        "weight", "exp", "power" or `Marks`: how each event's mark sets its weight.
    space
        For events with places: `SpatialPowerLaw` or `SpatialGaussian`, whose width grows with any
        marks. The default is the power law, or its limit, the Gaussian, if that is better.
    background
        For those too: where the events that nothing triggers fall. It is "smoothed" from the
        events by default, or "uniform", or a `Grid`; or a list with one for each type.
    link
        "relu", "softplus", "exp" or "sigmoid" allow inhibition. A link's scale or ceiling is
        set from the events' rates unless it is given, as in `Softplus(0.5)`.
    mask
        Shape (types, types), row = target: False where there is known to be no link.
    branching
        Values to hold, shaped as for `Hawkes`, with None for those to fit.
    penalty
        `L1`, `GroupL1` or `Ridge`, on the branching. By default there is none.
    symmetry
        Pairs of types, such as {"buy": "sell"}, that can all be swapped with no change to the
        model.
    rank
        Fit `branching = u @ v.T` with this many non-negative factors, for thousands of types.
        The optimum is then a local one, and `seed` chooses the start.
    symmetric, diagonal
        With `rank`: hold u = v; add each type's own self-excitation.
    tolerance
        With `rank`: stop once 20 steps gain less than this, in nats an event. By default
        2e-5, or 0.001 nats for each parameter beyond 50,000 if that is more.
    initial
        An earlier model of the same kind. The fit climbs from it to the nearest optimum, in a
        few passes. It searches only for further scales that the kernel asks for, or if the climb
        finds no excitation.
    engine
        "jax" makes the passes over the events in JAX, on a GPU if it has one.
    ties
        What to do with events that share a time. "spread" moves every event at random within
        the clock's tick, "keep" leaves them, and "merge" makes one weighted event of each
        type's. "auto" spreads unless the ties are few or truly simultaneous, and where the
        tick is near the delay it then redraws the times under the fitted model.
    tick
        The clock's resolution, as a number or a span such as "1ms". By default it is found.
    seed
        For the spreading of ties and the start of a low-rank fit. A fit repeats bit for bit.
    threads
        By default, every core. The result does not depend on it.
    progress
        Whether long work shows a bar. By default it does in a terminal or a notebook.
    """
    parts = kernel, baseline, marks, link, mask, branching, penalty
    factors = rank, symmetric, diagonal, tolerance
    recipe = recipe_for(events, *parts, *factors, engine, seed, symmetry)
    if initial is not None and not isinstance(initial, Hawkes):
        raise InputError(f"initial is {type(initial).__name__}. Give a model, such as fit.model.")
    has_places = isinstance(events, Events) and events.region is not None
    if not has_places and (space is not None or background is not None):
        raise InputError("space and background need places. Give lonlat (--lonlat) or place.")
    if isinstance(events, Events) and (has_places or hiding_cut(events)):
        spatial = SpatialRecipe.of(recipe, events, space, background)
        spatial.require_ties(ties)
        with job(threads, progress):
            return fit_in_space(spatial, events, ties, tick, initial)
    recipe.require_ties(ties)
    with job(threads, progress):
        if isinstance(events, StoredEvents):
            climb = partial(fit_stored, recipe, events, ties, tick)
        else:
            used, tie_record, redrawing = settle_ties(events, ties, tick, recipe.seed)
            recipe = recipe.after(tie_record, events)
            stamps = redrawing and Stamps(events, redrawing)
            climb = partial(Fit.of, recipe, used, tie_record, stamps=stamps)
        found = climb(initial)
        if initial is not None and found.decay_learned and found.plain_p_value >= FOUND:
            return max(found, climb(None), key=lambda one: one.log_likelihood)
        return found


def recipe_for(
    events: Events | StoredEvents,
    kernel: Delay | None = None,
    baseline: Any = None,
    marks: MarksLike = None,
    link: LinkLike = "linear",
    mask: Any = None,
    branching: Any = None,
    penalty: Penalty | None = None,
    rank: int | None = None,
    symmetric: bool = False,
    diagonal: bool = False,
    tolerance: float | None = None,
    engine: str = "numba",
    seed: int = 0,
    symmetry: Mapping[Any, Any] | None = None,
) -> Recipe:
    """Check the arguments of `fit`."""
    _require_fittable(events)
    kernel = Exponential() if kernel is None else kernel
    kernel = kernel.in_clock(events.clock) if isinstance(kernel, Delay) else kernel
    count = events.n_types
    link = as_link(link).settled(events.counts / events.duration)
    terms = getattr(kernel, "n_terms", 1)
    signed = link.signed
    baseline, branching, mask = (
        _in_order(given, events.labels) for given in (baseline, branching, mask)
    )
    recipe = Recipe(
        kernel,
        link,
        as_marks(marks),
        as_baseline(baseline).owned(),
        known_branching(branching, mask, terms, count, signed),
        penalty,
        structure_of(count, rank, symmetric, diagonal),
        None if tolerance is None else positive("tolerance", tolerance),
        engine,
        whole("seed", seed, least=0),
        partners_of(symmetry, events.labels),
    )
    if rank is None and count <= MAX_DENSE_TYPES:
        _require_repeated_types(events)
    recipe.require_possible(count, isinstance(events, StoredEvents))
    return recipe


def _in_order(given: Any, labels: Labels) -> Any:
    """A pandas object whose axes are the labels, in the labels' order."""
    if not hasattr(given, "axes"):
        return given
    wanted, named = [str(label) for label in labels], given.rename(str)
    named = named.rename(columns=str) if given.ndim == 2 else named
    if any(sorted(axis) != sorted(wanted) for axis in named.axes):
        raise InputError(
            f"A data frame of known values must be labelled by type: {listing(labels)}."
        )
    return (named.loc[wanted, wanted] if given.ndim == 2 else named.loc[wanted]).to_numpy()


def _require_fittable(events: Events | StoredEvents) -> None:
    if not isinstance(events, Events | StoredEvents):
        raise InputError(
            f"fit takes Events, not {type(events).__name__}. "
            "Use hk.Events(times, types), hk.read_events(table) or hk.scan_events(parquet)."
        )
    if not len(events):
        raise InputError(f"There are no events to fit: {events}. Check start and end.")
    if not 0 < events.duration < math.inf:
        raise InputError("The window has no length, as all times are equal. Give start and end.")
    # A window from first event to last is short by two gaps, and opens on a background event.
    if events.guessed and events.n_sequences > 1 and len(events) < 50 * events.n_sequences:
        raise InputError(
            f"The {events.n_sequences:,} sequences average only "
            f"{len(events) / events.n_sequences:.1f} events, so taking their windows from their "
            f"events would bias the fit. Give {' and '.join(events.guessed)}."
        )


def _require_repeated_types(events: Events | StoredEvents) -> None:
    seen = np.count_nonzero(events.counts)
    if seen > 100 and len(events) < 1.5 * seen:
        raise InputError(
            f"The {len(events):,} events have {seen:,} different types, so the type looks like a "
            "row's own id. Name another column, or pool rare types with min_count (--min-count)."
        )

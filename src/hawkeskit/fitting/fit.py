"""Maximum likelihood, from events to a result."""

import math
import warnings
from typing import Any

from hawkeskit.arrays import positive, whole
from hawkeskit.data.events import Events
from hawkeskit.errors import ConvergenceWarning, InputError
from hawkeskit.fitting.result import Fit
from hawkeskit.fitting.ties import TieRule, settle_ties
from hawkeskit.model import Hawkes
from hawkeskit.parts.kernels import Exponential
from hawkeskit.solvers.objective import LinearObjective
from hawkeskit.solvers.search import fit_dense
from hawkeskit.work import job, memory_bytes

MAX_DENSE_TYPES = 5000
# The solver holds about this many bytes for each entry of the matrix.
_BYTES_PER_ENTRY = 200


def fit(
    events: Events,
    *,
    kernel: Exponential | None = None,
    ties: TieRule = "auto",
    tick: Any = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Find the unpenalised maximum-likelihood model. It needs no starting values.

    Parameters
    ----------
    events
        From `Events` or `read_events`.
    kernel
        `Exponential(decay)` holds the decay fixed. By default it is learned, as the best
        over all time scales from the least gap to the longest sequence.
    ties
        What to do with events that share a time. "spread" moves every event at random within
        the clock's tick, "keep" leaves them, and "merge" makes one weighted event of each
        type's. "auto" spreads unless the ties are few or truly simultaneous.
    tick
        The clock's resolution, as a number or a span such as "1ms". By default it is found.
    seed
        For the spreading of ties. A fit repeats bit for bit.
    threads
        By default, every core. The result does not depend on it.
    progress
        Whether long work shows a bar. By default it does in a terminal or a notebook.
    """
    kernel = Exponential() if kernel is None else kernel
    if not isinstance(kernel, Exponential):
        raise InputError(f"kernel is {kernel!r}. Give a kernel, such as hk.Exponential(2.0).")
    _require_fittable(events)
    _require_room(events.n_types)
    step = None if tick is None else positive("tick", events.clock.span("tick", tick))
    with job(threads, progress):
        used, tie_record = settle_ties(events, ties, step, whole("seed", seed, least=0))
        solution = fit_dense(LinearObjective(used), kernel.decay)
    model = Hawkes(
        solution.theta[:, 0],
        solution.theta[:, 1:],
        Exponential(kernel.decay or math.exp(solution.log_decay)),
        labels=used.labels,
        unit=used.unit,
        origin=used.origin,
        zone=used.clock.zone,
    )
    if not solution.converged:
        message = f"The fit stopped about {solution.gain_left:.2g} nats short of the optimum."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return Fit(
        model=model,
        events=used,
        log_likelihood=solution.value,
        converged=solution.converged,
        n_parameters=solution.theta.size + (kernel.decay is None),
        passes=solution.passes,
        ties=tie_record,
        decay_learned=kernel.decay is None,
    )


def _require_fittable(events: Events) -> None:
    if not isinstance(events, Events):
        raise InputError(
            f"fit takes Events, not {type(events).__name__}. "
            "Use hk.Events(times, types) or hk.read_events(table)."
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


def _require_room(n_types: int) -> None:
    needed = _BYTES_PER_ENTRY * n_types**2
    if n_types > MAX_DENSE_TYPES or (n_types > 500 and needed > memory_bytes()):
        raise InputError(
            f"A dense model of {n_types:,} types needs about {needed / 1e9:,.1f} GB of memory, "
            f"and the limit is {MAX_DENSE_TYPES:,} types or this machine's memory. "
            "Pool rare types with min_count (--min-count)."
        )

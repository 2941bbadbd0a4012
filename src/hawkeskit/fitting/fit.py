"""Maximum likelihood, from events to a result."""

import math
import warnings
from functools import partial
from importlib import import_module
from typing import Any, Literal

from hawkeskit.arrays import positive, whole
from hawkeskit.data.events import Events
from hawkeskit.engines.lowrank import BASELINE, DIAGONAL
from hawkeskit.errors import ConvergenceWarning, InputError
from hawkeskit.fitting.result import Fit
from hawkeskit.fitting.ties import TieRule, settle_ties
from hawkeskit.model import Hawkes
from hawkeskit.parts.kernels import Exponential
from hawkeskit.parts.links import NAMED, FunctionLink, Linear, Link, LinkLike, as_link
from hawkeskit.solvers.factors import FactorObjective, Structure, fit_factors, split
from hawkeskit.solvers.linked import fit_linked
from hawkeskit.solvers.objective import LinearObjective
from hawkeskit.solvers.search import fit_dense
from hawkeskit.work import job, memory_bytes

MAX_DENSE_TYPES = 5000
MAX_LINK_TYPES = 1000
MAX_RANK = 512
# The solver holds about this many bytes for each entry of the matrix.
_BYTES_PER_ENTRY = 200


def fit(
    events: Events,
    *,
    kernel: Exponential | None = None,
    link: LinkLike = "linear",
    rank: int | None = None,
    symmetric: bool = False,
    diagonal: bool = False,
    tolerance: float | None = None,
    engine: Literal["numba", "jax"] = "numba",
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
    link
        "relu", "softplus", "exp" or "sigmoid" allow inhibition. A link's scale or ceiling is
        set from the events' rates unless it is given, as in `Softplus(0.5)`.
    rank
        Fit `branching = u @ v.T` with this many non-negative factors, for thousands of types.
        The optimum is then a local one, and `seed` chooses the start.
    symmetric, diagonal
        With `rank`: hold u = v; add each type's own self-excitation.
    tolerance
        With `rank`: stop once 20 steps gain less than this, in nats an event. By default
        2e-5, or 0.001 nats for each parameter beyond 50,000 if that is more.
    engine
        "jax" makes the passes over the events in JAX, on a GPU if it has one.
    ties
        What to do with events that share a time. "spread" moves every event at random within
        the clock's tick, "keep" leaves them, and "merge" makes one weighted event of each
        type's. "auto" spreads unless the ties are few or truly simultaneous.
    tick
        The clock's resolution, as a number or a span such as "1ms". By default it is found.
    seed
        For the spreading of ties and the start of a low-rank fit. A fit repeats bit for bit.
    threads
        By default, every core. The result does not depend on it.
    progress
        Whether long work shows a bar. By default it does in a terminal or a notebook.
    """
    kernel = Exponential() if kernel is None else kernel
    if not isinstance(kernel, Exponential):
        raise InputError(f"kernel is {kernel!r}. Give a kernel, such as hk.Exponential(2.0).")
    _require_fittable(events)
    structure = _structure(events, rank, symmetric, diagonal)
    link = _fittable_link(link, events, rank, engine)
    seed = whole("seed", seed, least=0)
    tolerance = None if tolerance is None else positive("tolerance", tolerance)
    step = None if tick is None else positive("tick", events.clock.span("tick", tick))
    device = _device_engine(engine)
    with job(threads, progress):
        used, tie_record = settle_ties(events, ties, step, seed)
        if structure is None:
            if isinstance(link, Linear):
                objective = LinearObjective(used, device and device.DenseEngine(used))
                solution = fit_dense(objective, kernel.decay)
            else:
                solution = fit_linked(used, link, kernel.decay)
            parts: dict[str, Any] = {
                "baseline": solution.theta[:, 0],
                "branching": solution.theta[:, 1:],
            }
            size = solution.theta.size
        else:
            passes = device and device.FactorEngine(used, structure.rank, structure.diagonal)
            factors = FactorObjective(used, structure, passes)
            solution = fit_factors(factors, kernel.decay, seed, tolerance)
            (u, v), theta = split(solution.theta), solution.theta
            parts = {"baseline": theta[:, BASELINE], "u": u, "v": v, "diagonal": theta[:, DIAGONAL]}
            size = structure.n_parameters(used.n_types)
    model = Hawkes(
        **parts,
        kernel=Exponential(kernel.decay or math.exp(solution.log_decay)),
        link=link,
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
        n_parameters=size + (kernel.decay is None),
        passes=solution.passes,
        ties=tie_record,
        decay_learned=kernel.decay is None,
        refit=partial(
            fit,
            kernel=kernel,
            link=link,
            rank=rank,
            symmetric=symmetric,
            diagonal=diagonal,
            tolerance=tolerance,
            engine=engine,
            ties="keep",
            seed=seed,
            threads=threads,
            progress=progress,
        ),
    )


def _fittable_link(given: LinkLike, events: Events, rank: int | None, engine: str) -> Link:
    link = as_link(given)
    if isinstance(link, FunctionLink):
        raise InputError(f"A link that is a function cannot be fitted. Use {', '.join(NAMED)}.")
    if not isinstance(link, Linear):
        if rank is not None or engine == "jax":
            other = "engine='jax'" if rank is None else "a rank"
            raise InputError(f"The {link.name} link does not combine with {other}. Drop one.")
        if events.n_types > MAX_LINK_TYPES:
            raise InputError(
                f"A fit under a link takes at most {MAX_LINK_TYPES} types, not {events.n_types:,}. "
                "Pool rare types with min_count (--min-count)."
            )
    return link.settled(events.counts / events.duration)


def _device_engine(engine: str) -> Any:
    """The module of JAX engines, or None for the default."""
    if engine not in ("numba", "jax"):
        raise InputError(f"engine is {engine!r}. Use 'numba' or 'jax'.")
    try:
        return import_module("hawkeskit.jax.engine") if engine == "jax" else None
    except ImportError as error:
        raise InputError(str(error)) from None


def _structure(
    events: Events, rank: int | None, symmetric: bool, diagonal: bool
) -> Structure | None:
    if rank is None:
        if symmetric or diagonal:
            raise InputError("symmetric and diagonal belong to a low-rank model. Give a rank too.")
        _require_room(events.n_types)
        return None
    if whole("rank", rank) > min(events.n_types, MAX_RANK):
        limit = f"the {events.n_types:,} types" if rank > events.n_types else f"{MAX_RANK}"
        raise InputError(f"rank is {rank}, more than {limit}. Lower it.")
    return Structure(int(rank), bool(symmetric), bool(diagonal))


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
            "Give a rank (--rank 8), or pool rare types with min_count (--min-count)."
        )

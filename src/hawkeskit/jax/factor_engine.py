"""The low-rank sums of `hawkeskit.engines` in JAX, for the same solver."""

from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hawkeskit.arrays import Floats
from hawkeskit.data.events import Events
from hawkeskit.data.labels import stable_order
from hawkeskit.engines.lowrank import Decays, Factors, FactorSums
from hawkeskit.engines.passes import Passes
from hawkeskit.engines.timeline import Timeline
from hawkeskit.jax.course import Columns, Course, Segments
from hawkeskit.jax.data import Data, OwnPast, lay_out_data, own_past
from hawkeskit.jax.likelihood import factor_logs
from hawkeskit.jax.lowrank import own_states
from hawkeskit.jax.recurrence import affine_scan, foldings
from hawkeskit.solvers.factors import Structure


@partial(jax.jit, static_argnames="diagonal")
def _plain_pass(factors: Any, dials: Array, data: Data, diagonal: bool) -> Any:
    """One scale, a constant baseline and fixed weights, by the tuned scan."""

    def logs(factors: Any, dials: Array) -> Array:
        levels, u, v, own = factors
        params = {"u": u, "v": v[:, 0], "baseline": levels[:, 0], "decay": jnp.exp(dials[0])}
        return factor_logs(params | ({"diagonal": own[:, 0]} if diagonal else {}), data)

    return jax.value_and_grad(logs, (0, 1))(factors, dials)


@jax.jit
def _general_pass(
    factors: Any,
    dials: Array,
    segments: Segments,
    columns: Columns,
    past: OwnPast | None,
    tilts: Array,
) -> Any:
    """The last dial is a nudge to the marks' exponent. `tilts` are in the order of `past`."""

    def logs(factors: Any, dials: Array) -> Array:
        levels, u, v, diagonal = factors
        decays = jnp.exp(dials[:-1])
        u, v, diagonal = (jnp.concatenate([a, 0 * a[:1]]) for a in (u, v, diagonal))
        own = None
        if past is not None:
            nudged = past._replace(weight=past.weight * (1 + dials[-1] * tilts))
            own = jnp.stack([own_states(nudged, decay) for decay in decays], axis=1)

        @jax.checkpoint
        def add(carries: Array, inputs: Any) -> tuple[Array, Array]:
            part, after = inputs[0].in_order(), []
            slots, rates = part.slots, columns.baseline(levels, part)
            weight = jnp.ones(slots.time.shape) if slots.weight is None else slots.weight
            weight = weight if part.tilts is None else weight * (1 + dials[-1] * part.tilts)
            gaps = jnp.pad(slots.delay(jnp.s_[:-1], jnp.s_[1:]), (0, 1))
            for p, decay in enumerate(decays):
                fades = jnp.exp(-foldings(decay, gaps))
                states, carry = affine_scan(
                    fades, (fades * weight)[:, None] * v[slots.source, p], carries[p]
                )
                rates += decay * (u[slots.target] * states).sum(axis=1)
                if inputs[1] is not None:
                    rates += decay * diagonal[slots.target, p] * inputs[1][p].T.ravel()
                after.append(carry)
            return jnp.stack(after), jnp.log(rates).sum()

        return jax.lax.scan(add, jnp.zeros(v.shape[1:]), (segments, own))[1].sum()

    return jax.value_and_grad(logs, (0, 1))(factors, dials)


class FactorPasses(Passes):
    def __init__(self, structure: Structure, events: Events, timeline: Timeline) -> None:
        super().__init__(events, timeline)
        self._structure, self._given = structure, self.stream.weights

    @cached_property
    def _data(self) -> Data:
        return lay_out_data(
            self.events, self._structure.rank, self._structure.diagonal, False, None
        )

    @cached_property
    def _course(self) -> tuple[Course, OwnPast | None, Any]:
        course = Course(self, self._structure.rank)
        past = own_past(self.events, course.readers) if self._structure.diagonal else None
        return course, past, stable_order(self.events.types, self.events.n_types)

    def factors(self, theta: Floats, decays: Decays, diagonal: bool) -> FactorSums:
        levels, u, v, own = Factors.of(theta, self.timeline.columns, len(decays))
        # A lower rank is padded with empty factors, which spares a second compilation.
        spare, dials = (0, self._structure.rank - u.shape[1]), np.append(np.log(decays), 0.0)
        full = levels, np.pad(u, ((0, 0), spare)), np.pad(v, ((0, 0), (0, 0), spare)), own
        with jax.enable_x64():
            if len(decays) == self.timeline.columns == 1 and self.stream.weights is self._given:
                found = _plain_pass(full, dials, self._data, diagonal)
            else:
                (course, past, order), (_, _, weights, tilts, *_) = self._course, self.stream
                if past is not None and weights.size:
                    past = past._replace(weight=jnp.asarray(weights[order]))
                leaning = jnp.asarray(tilts[order] if past is not None and tilts.size else 0.0)
                found = _general_pass(
                    full, dials, course.segments(self), course.columns, past, leaning
                )
            logs, ((levels, by_u, by_v, own), slopes) = jax.device_get(found)
        level = Factors(levels, by_u[:, : u.shape[1]], by_v[:, :, : u.shape[1]], own).joined()
        return FactorSums(float(logs), level, np.array(slopes))

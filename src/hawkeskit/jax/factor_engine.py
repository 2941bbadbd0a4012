"""The low-rank sums of `hawkeskit.loops` in JAX, for the same solver."""

from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hawkeskit.arrays import Floats, Ints, stable_order
from hawkeskit.engines.arrays import PieceArrays
from hawkeskit.engines.engine import Engine
from hawkeskit.families.lowrank.objective import Structure
from hawkeskit.jax.data import Data, OwnPast, lay_out_data, own_past
from hawkeskit.jax.general import FactorTerms, Linear, slot_log_intensities
from hawkeskit.jax.likelihood import factor_logs
from hawkeskit.jax.resident import DeviceEvents
from hawkeskit.jax.segments import Columns, Segments
from hawkeskit.loops.linear.lowrank import Factors, FactorSums, FactorTask
from hawkeskit.loops.stream import Stream


@partial(jax.jit, static_argnames="diagonal")
def _plain_pass(factors: Any, shape_params: Array, data: Data, diagonal: bool) -> Any:
    """One scale, a constant baseline and fixed weights, by the tuned scan."""

    def logs(factors: Any, shape_params: Array) -> Array:
        levels, u, v, own = factors
        params = {"u": u, "v": v[:, 0], "baseline": levels[:, 0], "decay": jnp.exp(shape_params[0])}
        return factor_logs(params | ({"diagonal": own[:, 0]} if diagonal else {}), data)

    return jax.value_and_grad(logs, (0, 1))(factors, shape_params)


@jax.jit
def _general_pass(
    factors: Any,
    shape_params: Array,
    segments: Segments,
    columns: Columns,
    past: OwnPast | None,
    sensitivities: Array | None,
) -> Any:
    """The last shape parameter is a nudge to the marks' exponent. `sensitivities` are in the order
    of `past`."""

    def logs(factors: Any, shape_params: Array) -> Array:
        levels, u, v, diagonal = factors
        terms = FactorTerms(u, v.swapaxes(0, 1))
        model = Linear(levels, jnp.exp(shape_params[:-1]), terms, diagonal.T, shape_params[-1])
        return slot_log_intensities(model, segments, columns, past, sensitivities).sum()

    return jax.value_and_grad(logs, (0, 1))(factors, shape_params)


class FactorEngine(Engine):
    """For one piece, under any weights."""

    def __init__(self, piece: PieceArrays, structure: Structure) -> None:
        self._piece = piece
        self._structure = structure

    @cached_property
    def _data(self) -> Data:
        structure = self._structure
        return lay_out_data(self._piece.events, structure.rank, structure.diagonal, False, None)

    @cached_property
    def _on_device(self) -> tuple[DeviceEvents, OwnPast | None, Ints]:
        events, on_device = self._piece.events, DeviceEvents(self._piece, self._structure.rank)
        past = own_past(events, on_device.readers) if self._structure.diagonal else None
        return on_device, past, stable_order(events.types, events.n_types)

    def _general(self, factors: Any, shape_params: Floats, stream: Stream) -> Any:
        on_device, past, order = self._on_device
        sensitivities = None
        if past is not None and stream.weights.size:
            past = past._replace(weight=jnp.asarray(stream.weights[order]))
        if past is not None and stream.sensitivities.size:
            sensitivities = jnp.asarray(stream.sensitivities[order])
        segments = on_device.segments(stream)
        return _general_pass(
            factors, shape_params, segments, on_device.columns, past, sensitivities
        )

    def factors(self, task: FactorTask, piece: PieceArrays) -> tuple[FactorSums, Floats]:
        n_levels = piece.timeline.columns
        scales = len(task.decays)
        levels, u, v, own = Factors.of(task.theta, n_levels, scales)
        # A lower rank is padded with empty factors, which spares a second compilation.
        rank = u.shape[1]
        spare = 0, self._structure.rank - rank
        full = levels, np.pad(u, ((0, 0), spare)), np.pad(v, ((0, 0), (0, 0), spare)), own
        shape_params = np.append(np.log(task.decays), 0.0)
        with jax.enable_x64():
            if scales == n_levels == 1 and piece.stream.weights is self._piece.stream.weights:
                found = _plain_pass(full, shape_params, self._data, task.diagonal)
            else:
                found = self._general(full, shape_params, piece.stream)
            logs, ((levels, by_u, by_v, own), slopes) = jax.device_get(found)
        level = Factors(levels, by_u[:, :rank], by_v[:, :, :rank], own).joined()
        return FactorSums(float(logs), level, np.array(slopes)), piece.exposure(task.bank)

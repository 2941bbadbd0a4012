"""The test of each edge, under the explanation that the events support."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from hawkeskit.arrays import Floats
from hawkeskit.data.events import Events
from hawkeskit.fitting.estimate import Estimate
from hawkeskit.fitting.rivals.explanation import Explanation
from hawkeskit.inference import shared_drive
from hawkeskit.tables import Table

# A shared drive is suspected where the median pair of types has a p-value below this, and the model
# is rejected at that level. Fewer types than this have too few pairs to show one.
_DIFFUSE, _REJECTED, _LEAST_TYPES = 0.1, 1e-3, 5
# If a quarter of the pairs lie this many errors from what a drive gives, edges are many.
_ALIKE = 4.0
# Stamps that err by a fifth of the delay turn about this share of an edge round.
_ECHO = 0.1


class EdgeTests(NamedTuple):
    """For each pair that the errors cover. Under a shared drive, `delays` has the mean delay at
    which each edge between two types shows best."""

    p_values: Floats
    delays: Floats | None = None


def _suspects_drive(plain: Estimate, estimate: Estimate) -> bool:
    count = plain.model.n_types
    if not (
        _LEAST_TYPES <= count <= shared_drive.MAX_TYPES and isinstance(estimate.events, Events)
    ):
        return False
    tested = plain.recipe.free_links(count) & ~np.eye(count, dtype=bool)
    tested &= np.outer(*[plain.events.counts > 0] * 2)
    exciting = np.where(plain.standard_errors.links.estimate > 0, plain.edge_p_values, 1.0)
    diffuse = tested.any() and np.median(exciting[tested.ravel()]) < _DIFFUSE
    if not (diffuse and estimate.plain_check.p_value < _REJECTED):
        return False
    # A drive makes every source seem to excite each target in proportion to that target's rate.
    links, rates = plain.standard_errors.links, np.repeat(plain.events.counts, count)
    sizes, errors, rates = (own[tested.ravel()] for own in (links.estimate, links.error, rates))
    z = (sizes - rates * np.median(sizes / rates)) / np.maximum(errors, 1e-300)
    return bool(np.quantile(np.abs(z), 0.75) < _ALIKE)


def _beyond_echoes(estimate: Estimate, p_values: Floats) -> Floats:
    """Where the model is wrong, a little of each edge shows in reverse: as when stamps err, or
    events of the source go unrecorded. So that share of the reverse counts as a further error."""
    process = estimate.model.process
    if process.low_rank or not process.linear or estimate.plain_check.passed:
        return p_values
    flows = process.excitation.matrix * estimate.events.counts
    echoes = (_ECHO * flows.T * ~np.eye(len(flows), dtype=bool) / np.maximum(flows, 1e-9)).ravel()
    z = ndtri(np.clip(p_values, 1e-300, 0.5))
    return np.maximum(p_values, ndtr(z / np.hypot(1, z * echoes)))


def edge_tests(plain: Estimate, explanation: Explanation) -> EdgeTests:
    estimate, p_values = explanation.estimate, explanation.robust.p_values
    inhibits = explanation.inhibits
    if explanation.linear is not None:
        linear = edge_tests(explanation.linear.estimate, explanation.linear).p_values
        p_values = np.where(inhibits, p_values, np.maximum(p_values, linear))
    if (explanation.accepted or explanation.driven) and not explanation.found:
        # However many they are, no edge is then a discovery.
        return EdgeTests(np.maximum(p_values, 0.5))
    p_values = _beyond_echoes(estimate, p_values)
    if not _suspects_drive(plain, estimate):
        return EdgeTests(p_values)
    scores = shared_drive.shared_drive_scores(estimate.model.process, estimate.events)
    between, delays = (part.ravel() for part in scores.tests())
    # Those scores take one source at a time, so the model must agree that an edge is direct.
    own = np.eye(estimate.model.n_types, dtype=bool).ravel() | inhibits
    return EdgeTests(
        np.where(own, p_values, np.maximum(between, p_values)), np.where(own, np.nan, delays)
    )


def intervals_under(own: Table, theirs: Table, rivals: list[str]) -> Table:
    """The named model's rows, with the explanation's figures for each parameter that it has too."""
    keys = [
        list(zip(*(table[name] for name in ("parameter", "target", "source")), strict=True))
        for table in (own, theirs)
    ]
    places = {key: row for row, key in enumerate(keys[1])}
    rows = np.array([places.get(key, -1) for key in keys[0]])
    columns = dict(own.columns)
    for name in ("estimate", "standard_error", "lower", "upper"):
        columns[name] = np.where(rows >= 0, theirs[name][rows], own[name])
    allowing = f", allowing for {' and '.join(rivals)}" * bool(rivals)
    return replace(
        own, columns=columns | {"fitted": own["estimate"]}, title=theirs.title + allowing
    )

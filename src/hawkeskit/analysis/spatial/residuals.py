"""Whether a model with places describes events: in time, over the map, and in its distances."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, kolmogorov, xlogy

from hawkeskit.analysis import verdict
from hawkeskit.analysis.check import Check, conclude, evidence_in
from hawkeskit.analysis.drift import Drift, drift_of
from hawkeskit.analysis.intensity import Rows, integrated_intensity, source_for
from hawkeskit.analysis.spatial.causes import Parents
from hawkeskit.analysis.spatial.maps import Cells, Map
from hawkeskit.arrays import Floats
from hawkeskit.families.choice import family_of
from hawkeskit.families.spatial.likelihood import Likelihood
from hawkeskit.loops.linear.rows import since_last

# What a cell expects is found from this many children for each event, within these limits.
_DRAWS_AN_EVENT, _LEAST_DRAWS, _MOST_DRAWS = 20, 200_000, 4_000_000
# A test's cells hold about this many events each, and there are at most so many. Those that expect
# fewer than the last are tested as one.
_EVENTS_A_CELL, _MOST_CELLS, _ENOUGH = 60, 400, 20
_BINS = 10


def rows_in_time(likelihood: Likelihood) -> Rows:
    """Of the intensity over the whole region, and of the events that were seen."""
    catalogue, (process, events) = likelihood.catalogue, likelihood.in_time()
    source = source_for(process, events).resident
    found = family_of(process).at_events(process, source.span, source.piece, ())
    inside = np.searchsorted(np.arange(events.times.size)[events.scored()], catalogue.index)
    rates, reached, baselines = (part[inside] for part in found[:3])
    times, _, types, _ = catalogue.scored
    if (cut := catalogue.cut) is not None:
        edges = np.clip(np.append(events.start, cut.changes), events.start, events.end)
        at_edges, shares = (
            integrated_intensity(process, events, 0, edges),
            catalogue.seen_shares(cut.levels),
        )
        before = np.cumsum(
            np.diff(at_edges, axis=0, prepend=0) * np.roll(shares, 1)[:, None], axis=0
        )
        piece = np.searchsorted(cut.changes, times)
        reached = before[piece, types] + shares[piece] * (reached - at_edges[piece, types])
    since_last(types, reached, events.n_types)
    seen = np.exp(catalogue.log_seen)
    return Rows(rates * seen, reached, baselines * seen, likelihood.totals)


def _expected(likelihood: Likelihood, cells: Cells) -> Floats:
    catalogue, space, process = likelihood.catalogue, likelihood.space, likelihood.process
    expected = cells.background(space, process.levels @ catalogue.exposure.costs)
    children, rng = likelihood.children, np.random.default_rng(0)
    if children.any():
        count = int(np.clip(_DRAWS_AN_EVENT * children.size, _LEAST_DRAWS, _MOST_DRAWS))
        steps = (np.arange(count) + 0.5) * children.sum() / count
        parents = np.minimum(np.searchsorted(np.cumsum(children), steps), children.size - 1)
        places = space.scattered(rng, catalogue.places[parents], likelihood.scores[parents])
        expected += cells.counted(places[space.region.contains(places)]) * children.sum() / count
    return expected


def residual_map(likelihood: Likelihood, side: float | None, count: float | None = None) -> Map:
    """By default, with cells of about as many events as a test takes."""
    catalogue = likelihood.catalogue
    count = count or np.clip(catalogue.index.size / 10, 16, 2500)
    cells = Cells.of(likelihood.space.region, side, count)
    observed, expected = cells.counted(catalogue.scored.places), _expected(likelihood, cells)
    # The root of a count's deviance is nearer to normal than Pearson's, where counts are small.
    deviances = xlogy(observed, observed / np.maximum(expected, 1e-300)) - observed + expected
    residuals = np.sign(observed - expected) * np.sqrt(2 * np.maximum(deviances, 0.0))
    layers = {"residual": residuals, "observed": observed, "expected": expected}
    return Map(cells, layers, "Observed less expected, in standard deviations")


def _test_map(likelihood: Likelihood) -> tuple[float, float]:
    """A p-value, and about the nats that a right map would gain."""
    size = likelihood.catalogue.index.size
    table = residual_map(likelihood, None, np.clip(size / _EVENTS_A_CELL, 4, _MOST_CELLS)).table()
    alone = table["expected"] >= _ENOUGH
    observed, expected = (
        np.append(table[name][alone], table[name][~alone].sum())
        for name in ("observed", "expected")
    )
    if (tested := expected >= _ENOUGH).sum() < 2:
        return np.nan, 0.0
    # The expected counts were drawn, and have some noise of their own.
    noise = 1 + max(2 * size / _MOST_DRAWS, min(size / _LEAST_DRAWS, 1 / _DRAWS_AN_EVENT))
    noise += size / _LEAST_DRAWS
    statistic = ((observed - expected)[tested] ** 2 / expected[tested]).sum() / noise
    return float(chdtrc(tested.sum(), statistic)), float(max(statistic - tested.sum(), 0.0) / 2)


def _test_distances(likelihood: Likelihood) -> tuple[float, float]:
    """As `_test_map`. Within the widest circle around its parent that the region holds, the mass
    that is nearer than a child is uniform."""
    catalogue, kernel = likelihood.catalogue, likelihood.space.kernel
    drawn = Parents.of(likelihood, 1).drawn
    children, parents = catalogue.index[drawn >= 0], drawn[drawn >= 0]
    points = likelihood.space.surface.points(catalogue.places)
    squares = ((points[children] - points[parents]) ** 2).sum(axis=1)
    room = catalogue.edge_view.nearest[np.argsort(catalogue.order)[parents]]
    variances, near = kernel.variances(likelihood.scores[parents]), squares < room
    if (count := int(near.sum())) < _ENOUGH:
        return np.nan, 0.0
    own, whole = (kernel.within((part / variances)[near]) for part in (squares, room))
    shares = np.sort(own / whole)
    distance = np.abs(shares - np.arange(0.5, count) / count).max() + 0.5 / count
    binned = np.histogram(shares, _BINS, (0, 1))[0]
    nats = xlogy(binned, binned * _BINS / count).sum() - (_BINS - 1) / 2
    return float(kolmogorov(distance * (count**0.5 + 0.12))), float(max(nats, 0.0))


def check_in_space(likelihood: Likelihood, level: float) -> Check:
    process, catalogue = likelihood.process, likelihood.catalogue
    found, events = rows_in_time(likelihood), catalogue.events.without_places()
    drift = None
    if found.rates.all():
        # The tests of a drift take every event to have been seen.
        drift = Drift(None, None, 1.0) if catalogue.cut else drift_of(process, events, found)
    evidence = evidence_in(found, events, drift)
    tests = {}
    if likelihood.space.placed and likelihood.rates.all():
        tests = {
            verdict.MISPLACED: _test_map(likelihood),
            verdict.MISSHAPEN: _test_distances(likelihood),
        }
    tests = {cause: own for cause, own in tests.items() if own[0] >= 0}
    each = level / (1 + len(tests))
    check = conclude(process, evidence, events.counts, events, each)
    least = min([check.p_value, *(p_value for p_value, _ in tests.values())])
    p_value, size = min(least * (1 + len(tests)), 1.0), len(events)
    if p_value < level:
        sizes = dict(zip(check.causes, check.sizes, strict=True))
        sizes |= {cause: nats / size / np.log(2) for cause, (p, nats) in tests.items() if p < each}
        return check.with_causes(process, p_value, sizes)
    said = verdict.in_words(process, p_value, {}, check.lead, size)
    facts = {**check.facts, "p-value": verdict.show_p(p_value)}
    return replace(check, p_value=p_value, facts=facts, notes=[said], verdict=said)

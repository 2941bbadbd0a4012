"""A model with places by its definition: every pair, and integrals by plain quadrature."""

import numpy as np
from definition import kernel
from scipy.integrate import quad

import hawkeskit as hk

RADIUS = 6378.1
BOX = (0, 0, 10, 6)


def squares(one, others, lonlat=False):
    """For lonlat, of the chord, by the haversine."""
    if not lonlat:
        return ((others - one) ** 2).sum(axis=-1)
    (x, y), (u, v) = np.radians(one), np.radians(others).T
    return (
        4
        * RADIUS**2
        * (np.sin((v - y) / 2) ** 2 + np.cos(y) * np.cos(v) * np.sin((u - x) / 2) ** 2)
    )


def scales(model, marks):
    space = model.space
    return space.width**2 * np.exp(space.growth * (marks - space.reference) if space.growth else 0)


def density(space, squared, scale):
    if isinstance(space, hk.SpatialGaussian):
        return np.exp(-squared / scale / 2) / (2 * np.pi * scale)
    return (space.exponent - 1) / (np.pi * scale) * (1 + squared / scale) ** -space.exponent


def mass_in_box(space, place, scale, box, lonlat=False):
    """By Gauss's rule on panels that shrink towards the place."""
    nodes, weights = np.polynomial.legendre.leggauss(8)
    axes = []
    for centre, low, high in zip(place, box[:2], box[2:], strict=True):
        steps = (high - low) * 0.5 ** np.arange(-2, 12)
        edges = np.unique(np.clip([low, high, *(centre - steps), *(centre + steps)], low, high))
        halves = np.diff(edges)[:, None] / 2
        axes.append(((edges[:-1, None] + halves * (1 + nodes)).ravel(), (halves * weights).ravel()))
    (x, dx), (y, dy) = axes
    grid = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    areas = np.outer(dy * (np.cos(np.radians(y)) * np.radians(RADIUS) ** 2 if lonlat else 1), dx)
    return density(space, squares(place, grid, lonlat), scale) @ areas.ravel()


def in_time(model, delays, types, total=False):
    if not isinstance(k := model.kernel, hk.TaperedPowerLaw):
        return kernel(model, delays, types, total)

    def shape(delay):
        return (delay + k.offset) ** -k.exponent * np.exp(-delay / k.taper)

    def area(until):
        return quad(lambda log: shape(np.exp(log)) * np.exp(log), -40, np.log(until), limit=200)[0]

    values = [area(s) if s > 0 else 0 for s in delays] if total else shape(np.abs(delays))
    return model.branching[:, types] * values * (delays > 0) / area(k.horizon or 100 * k.taper)


def weights_of(model, events):
    if model.marks is None:
        return np.ones(events.times.size)
    reference = np.resize(model.marks.reference, model.n_types)[events.types]
    return np.exp(model.marks.exponent * (events.marks - reference))


def effects(model, events, n, lonlat=False):
    """What each event adds at event n."""
    squared = squares(events.places[n], events.places, lonlat)
    delayed = in_time(model, events.times[n] - events.times, events.types)[events.types[n]]
    same = events.sequences == events.sequences[n]
    spatial = density(model.space, squared, scales(model, events.marks))
    return same * delayed * weights_of(model, events) * spatial


def log_likelihood(model, events, box, lonlat=False):
    """For a constant baseline, uniform over a box."""
    west, south, east, north = box
    area = (east - west) * (north - south)
    if lonlat:
        area = RADIUS**2 * np.radians(east - west) * np.diff(np.sin(np.radians([south, north])))[0]
    x, y = events.places.T
    x = (x - west + 90) % 360 + west - 90 if lonlat else x
    scored = (west <= x) & (x <= east) & (south <= y) & (y <= north)
    scored &= events.times >= events.starts[events.sequences]
    for low, high in events.gaps:
        scored &= ~((low < events.times) & (events.times < high))
    rates = [
        model.baseline[events.types[n]] / area + effects(model, events, n, lonlat).sum()
        for n in np.flatnonzero(scored)
    ]
    own = zip(np.column_stack([x, y]), scales(model, events.marks) + 0 * x, strict=True)
    masses = [mass_in_box(model.space, place, scale, box, lonlat) for place, scale in own]

    def spent(until):
        return in_time(model, until - events.times, events.types, True).sum(axis=0)

    reached = spent(events.ends[events.sequences]) - spent(events.starts[events.sequences])
    reached -= sum(spent(high) - spent(low) for low, high in events.gaps)
    integral = model.baseline.sum() * events.duration + reached * weights_of(model, events) @ masses
    return np.log(rates).sum() - integral


def etas(baseline=0.5, branching=0.6, **options):
    defaults = {
        "kernel": hk.PowerLaw(0.01, 1.2, 1000),
        "marks": hk.Marks("exp", 1.3, hk.GutenbergRichter(1.0, 2.0, 6.0, 0.0)),
        "space": hk.SpatialPowerLaw(0.05, 1.7, growth=1.0, reference=2.0),
        "region": BOX,
    }
    return hk.SpatialHawkes(baseline, branching, **defaults | options)


def near_repeats(baseline=1.0, branching=0.3, **options):
    defaults = {"kernel": hk.Exponential(0.5), "space": hk.SpatialGaussian(0.1), "region": BOX}
    return hk.SpatialHawkes(baseline, branching, **defaults | options)


def hot_spots(seed=0):
    return hk.Grid(np.exp(1.5 * np.random.default_rng(seed).normal(size=(12, 20))))

"""The definition of the model, in quadratic time. Every fast path is tested against it."""

from itertools import pairwise

import numpy as np
from scipy.integrate import quad
from scipy.optimize import minimize
from scipy.special import expit


def sequences(events):
    """Times, types, weights, start and end of each sequence."""
    weights = np.ones(events.times.size) if events.weights is None else events.weights
    for s in range(events.n_sequences):
        rows = slice(events.bounds[s], events.bounds[s + 1])
        yield (
            events.times[rows],
            events.types[rows],
            weights[rows],
            events.starts[s],
            events.ends[s],
        )


def traces(times, types, weights, at, decay, n_types):
    """The kernel summed over earlier events of each type, shape (at, types)."""
    delay = np.asarray(at, float)[:, None] - times
    kernel = np.where(delay > 0, decay * np.exp(-decay * np.abs(delay)), 0.0)
    return kernel * weights @ np.eye(n_types)[types]


def masses(times, types, weights, start, until, decay, n_types):
    """The kernel's integral over (start, until], summed over the events of each type."""
    begin = np.maximum(start, times)
    mass = np.exp(-decay * (begin - times)) * -np.expm1(-decay * np.maximum(until - begin, 0))
    return mass * weights @ np.eye(n_types)[types]


def design(events, decay):
    """Rows x and types of the scored events, and the integral of x. An intensity is theta @ x."""
    rows, owners, cost = [], [], 0.0
    for times, types, weights, start, end in sequences(events):
        scored = times >= start
        x = traces(times, types, weights, times[scored], decay, events.n_types)
        rows.append(np.column_stack([np.ones(len(x)), x]))
        owners.append(types[scored])
        mass = masses(times, types, weights, start, end, decay, events.n_types)
        cost = cost + np.append(end - start, mass)
    return np.concatenate(rows), np.concatenate(owners), cost


def log_likelihood(events, baseline, branching, decay):
    rows, owners, cost = design(events, decay)
    theta = np.column_stack([baseline, branching])
    return np.log((rows * theta[owners]).sum(axis=1)).sum() - (theta @ cost).sum()


def best_at(events, decay):
    """The maximum over baseline and branching at one decay, by a general optimiser."""
    rows, owners, cost = design(events, decay)
    total = 0.0
    for i in np.unique(owners):
        x = rows[owners == i][:, cost > 0] / cost[cost > 0]

        def loss(roots, x=x):
            rates = x @ roots**2
            return roots @ roots - np.log(rates).sum(), 2 * roots * (1 - (1 / rates) @ x)

        start = np.full(x.shape[1], np.sqrt(len(x) / x.shape[1]))
        total -= minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-13).fun
    return total


def link_function(link):
    size = link.size
    return {
        "relu": lambda x: np.maximum(x, 0),
        "softplus": lambda x: size * np.logaddexp(0, x / size),
        "exp": lambda x: size * np.exp(x / size),
        "sigmoid": lambda x: size * expit(4 * x / size - 2),
    }[link.name]


def under_link(events, model):
    """The sum of log intensities, and each sequence's integrals by adaptive quadrature."""
    link, decay, logs, integrals = link_function(model.link), model.kernel.decay, 0.0, []
    for times, types, weights, start, end in sequences(events):
        scored = times >= start
        past = traces(times, types, weights, times[scored], decay, events.n_types)
        drives = (model.baseline + past @ model.branching.T)[np.arange(len(past)), types[scored]]
        with np.errstate(divide="ignore"):  # the wider float keeps a tiny rate from rounding to 0
            logs += float(np.log(link(drives.astype(np.longdouble))).sum())
        integrals.append(np.zeros(events.n_types))
        for a, b in pairwise(np.unique([start, *times[scored], end])):
            trace = np.exp(-decay * (a - times[times <= a])) * weights[times <= a]
            for i, height in enumerate(model.jump[:, types[times <= a]] @ trace):
                rest = model.baseline[i]
                n_levels = [np.log(-height / rest)] if height * rest < 0 else []
                cuts = np.unique(
                    np.clip([0, *n_levels, *range(1, 45, 4), np.inf], 0, decay * (b - a))
                )
                for low, high in pairwise(cuts):
                    part = quad(_rate, low, high, (link, rest, height), epsabs=1e-15, epsrel=1e-11)
                    integrals[-1][i] += part[0] / decay
    return logs, np.array(integrals)


def _rate(x, link, rest, height):
    return link(rest + height * np.exp(-x))

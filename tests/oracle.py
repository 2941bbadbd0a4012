"""The definition of the model, in quadratic time. Every fast path is tested against it."""

import numpy as np
from scipy.optimize import minimize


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

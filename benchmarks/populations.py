"""Whole populations under a link, and their synapses."""

import time

import numpy as np

import hawkeskit as hk
from benchmarks import peers
from benchmarks.measure import alone, header, peak_bytes, row, seconds

RATE, DECAYS = 4.0, np.array([5.0, 20, 100, 400])


def _signs(count):
    """Every fifth neuron inhibits."""
    return np.where(np.arange(count) % 5 == 0, -1.0, 1.0)


def four_terms(count, end, seed=1):
    """Refractory neurons at about 4 Hz, each with about five inputs."""
    rng, heights = np.random.default_rng(seed), np.zeros((4, count, count))
    linked = rng.random((count, count)) < 5 / count
    heights[2] = linked * _signs(count) * rng.uniform(0.3, 0.8, linked.shape)
    heights[1] = heights[2] / 10
    heights[:, *np.diag_indices(count)] = [[-0.2], [0], [-1], [-6]]
    branching = RATE * heights / DECAYS[:, None, None]
    baseline = RATE * rng.normal(0, 0.3, count)
    model = hk.Hawkes(baseline, branching, hk.Exponential(DECAYS), link=hk.Exp(RATE))
    return model.simulate(end, seed=seed, max_events=10**7)


def delayed_synapses(count, end, seed=1):
    """As those, but each synapse peaks after 1 to 3 ms. Also the sign of each."""
    rng, speed, terms = np.random.default_rng(seed), 3000.0, np.arange(12)[:, None, None]
    linked = (rng.random((count, count)) < 5 / count) & ~np.eye(count, dtype=bool)
    peaks, signs = rng.integers(3, 10, linked.shape), linked * _signs(count)
    sizes = signs * rng.uniform(1, 1.6, linked.shape) * np.where(signs < 0, 2, 1)
    heights = 0.6 * sizes * ((peaks == terms) | (peaks + 2 == terms)) * np.sqrt(2 * np.pi * terms)
    heights[:, *np.diag_indices(count)] = -12 * np.exp(-terms[:, 0] / 12)
    baseline, kernel = RATE * rng.normal(0, 0.3, count), hk.FreeForm(12, speed)
    model = hk.Hawkes(baseline, RATE * heights / speed, kernel, link=hk.Exp(RATE))
    return model.simulate(end, seed=seed, max_events=10**7), signs


def _once(work):
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def _fit_and_links(count, end):
    events = four_terms(count, end)
    options = {"kernel": hk.Exponential(DECAYS), "link": hk.Exp(RATE)}
    hk.fit(four_terms(40, 20), **options).links()
    fitting, fit = _once(lambda: hk.fit(events, **options))
    result = f"{fit.log_likelihood:.3f}; {peak_bytes() / 1e9:.2f} GB"
    return len(events), fitting, result, _once(fit.links)[0]


def with_links(count, end):
    (size, ours, result, links), peak = alone(_fit_and_links, count, end)
    row(f"{count} neurons, {end:,} s, {size:,} spikes", seconds(ours), result)
    row("its `links()`", seconds(links), f"{peak / 1e9:.2f} GB")
    return ours


def beside_nemos(limit):
    ours = with_links(50, 600)
    events = four_terms(50, 600)
    inputs = {"times": np.array(events.times), "types": np.array(events.types), "decays": DECAYS}
    theirs, result = peers.call("nemos_fit", 10 * limit, end=600, **inputs)
    if theirs is None:
        return row("the same by nemos", result, "")
    logs, heights = result
    drives = RATE * (logs - np.log(RATE)), RATE * heights / DECAYS[:, None, None]
    value = hk.Hawkes(*drives, hk.Exponential(DECAYS), link=hk.Exp(RATE)).log_likelihood(events)
    row("the same by nemos, 1 ms bins", f"{seconds(theirs)}, {theirs / ours:.0f}x", f"{value:.3f}")


def synapses(count):
    events, signs = delayed_synapses(count, 600)
    options = {"kernel": hk.Smooth(), "link": "exp", "penalty": hk.GroupL1()}
    ours, fit = _once(lambda: hk.fit(events, **options))
    found = fit.model.branching_by_term.any(axis=0) & ~np.eye(count, dtype=bool)
    shares = [found[signs == sign].mean() for sign in (1, -1)]
    result = f"{shares[0]:.0%} of excitatory and {shares[1]:.0%} of inhibitory synapses"
    false = found[signs == 0].sum() / found.sum()
    row(
        f"`Smooth()` and `GroupL1()`, {count} neurons",
        seconds(ours),
        f"{result}; {false:.1%} false",
    )


def thousands(count=2000):
    events = four_terms(count, 15)
    options = {"kernel": hk.Exponential(100), "link": "exp", "penalty": hk.GroupL1()}
    ours, fit = _once(lambda: hk.fit(events, **options))
    name = f"one term and `GroupL1()`, {count:,} neurons, {len(events):,} spikes"
    row(name, seconds(ours), "converged" if fit.converged else "not converged")


def run(limit):
    header("Fit under the exp link", "Time", "Result")
    beside_nemos(limit)
    with_links(100, 3600)
    synapses(100)
    synapses(300)
    thousands()

"""Smooth kernels and their bands, terms by the last event, symmetry, and other shared parts."""

import definition
import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx
from samples import rich_model
from scipy import stats

import hawkeskit as hk
from hawkeskit import plots


def delayed(law, end, seed, branching=0.5):
    """By generations, with delays from any law."""
    rng = np.random.default_rng(seed)
    times = [rng.uniform(0, end, rng.poisson(end / 2))]
    while times[-1].size:
        parents = np.repeat(times[-1], rng.poisson(branching, times[-1].size))
        times.append(parents + law.rvs(parents.size, random_state=rng))
    return hk.Events((found := np.concatenate(times))[found < end], start=0, end=end)


@pytest.mark.parametrize(
    "law", [stats.lognorm(0.35, scale=0.02), stats.expon(scale=0.3), stats.lomax(0.8, scale=1e-3)]
)
def test_a_smooth_kernel_finds_any_shape_and_its_band_holds_it(law):
    fit = hk.fit(delayed(law, 20_000, 1), kernel=hk.Smooth())
    delays = law.ppf(np.linspace(0.05, 0.9, 30))
    band, truth = fit.kernel_interval(delays), 0.5 * law.pdf(delays)
    assert fit.converged and fit.model.branching_by_term.min() >= 0
    assert np.median(np.abs(fit.model.kernel_at(delays) / truth - 1)) < 0.05
    assert np.mean((band["lower"] <= truth) & (truth <= band["upper"])) >= 0.8
    assert np.median(band["standard_error"] / truth) < 0.08


def test_a_smooth_kernel_holds_what_is_given_and_does_not_depend_on_the_unit():
    events = delayed(stats.gamma(3, scale=0.01), 3000, 1)
    seconds = hk.Events(events.times, start=0, end=3000, unit="s")
    given = hk.fit(seconds, kernel=hk.Smooth("2ms", "0.2s", stages=4)).model.kernel
    assert given == hk.Smooth(0.002, 0.2, 4) and given.delays[[0, -1]] == approx([0.002, 0.2])
    milliseconds = hk.Events(1000 * events.times, start=0, end=3e6)
    one, other = (hk.fit(own, kernel=hk.Smooth()).model for own in (events, milliseconds))
    assert other.kernel_at(30) * 1000 == approx(one.kernel_at(0.03), rel=1e-3)
    with pytest.raises(hk.InputError, match="longest must be above"):
        hk.Smooth(2.0, 1.0)


def test_smooth_kernels_claim_nothing_of_poisson_events():
    rng = np.random.default_rng(0)
    drawn = (hk.Events(rng.uniform(0, 500, 900), rng.integers(3, size=900)) for _ in range(12))
    assert sum(hk.fit(events, kernel=hk.Smooth()).excitation_found for events in drawn) <= 1


@pytest.mark.parametrize(
    "parts",
    [{}, {"kernel": "power"}, {"kernel": "pair"}, {"link": "relu"}, {"kernel": "target"}],
    ids=str,
)
def test_bands_are_the_spread_of_the_models_that_a_fit_draws(parts):
    model = rich_model(2, **parts, seed=3)
    unknown = hk.PowerLaw() if "power" in parts.values() else hk.Exponential(per=model.kernel.per)
    fit = hk.fit(model.simulate(20_000, seed=1), kernel=unknown, link=model.link, initial=model)
    delays = [0.05, 0.3]
    drawn = [own.kernel_at(delays, 0, 1) for own in fit.sample(400, seed=1)]
    band = fit.kernel_interval(delays, target=0, source=1)
    assert band["standard_error"] == approx(np.std(drawn, axis=0), rel=0.15)
    assert band["estimate"] == approx(fit.model.kernel_at(delays, 0, 1))


def test_the_correlogram_counts_every_pair():
    events = rich_model(12, "scales").simulate(20, paths=2, seed=1)
    events = events.replaced(times=events.times.round(2))
    edges = np.array([0, 0.015, 0.105, 1.005, 30])
    found = hk.correlogram(events, edges, targets=[3, 1])
    for row, target in enumerate([3, 1]):
        counts = np.zeros((12, 4))
        for times, types, _ in map(events.sequence, range(2)):
            for source in range(12):
                delays = np.subtract.outer(times[types == target], times[types == source])
                counts[source] += np.histogram(delays[delays > 0], edges)[0]
        assert found.counts[row] == approx(counts)
    rng = np.random.default_rng(0)
    poisson = hk.Events(
        rng.uniform(0, 3, 9000), sequence=rng.integers(300, size=9000), start=0, end=3
    )
    assert hk.correlogram(poisson, [0, 0.1, 1, 3]).ratios == approx(1, abs=0.04)


def test_plots_show_bands_and_gains():
    model = hk.Hawkes([0.0, 0.0], [[-1, 0], [0.3, 0]], hk.Exponential(2.0), link=hk.Exp(1.0))
    fit = hk.fit(model.simulate(3000, seed=1), link=model.link, kernel=model.kernel)
    ax = plots.kernels(fit, Figure().subplots(), pairs=[(0, 1)], correlogram=True)
    delays, gains = ax.lines[0].get_data()
    assert gains == approx(np.exp(fit.model.kernel_at(delays, target=1, source=0)))
    assert len(ax.collections) == 1 and ax.lines[1].get_ydata()[0] > 1.2
    rates = plots.baseline(fit.model, fit.events, Figure().subplots()).lines[0].get_ydata()
    assert rates == approx(np.exp(fit.model.baseline[0]))


def test_the_last_event_gives_a_renewal_process_with_a_dead_time():
    intervals = 0.2 + np.random.default_rng(0).exponential(0.5, 5000)
    fit = hk.fit(hk.Events(np.cumsum(intervals)), baseline=hk.SinceLast(), mask=False)
    (part,) = fit.model.baseline_parts
    assert part.ages[0] == approx(0.2, rel=0.01) and part.rates[0, 0, 0] < 1e-6
    assert np.median(part.rates[0, 0, 1:]) == approx(2, rel=0.05) and fit.check().passed
    drawn = np.diff(fit.model.simulate(3000, seed=1).times)
    assert stats.ks_2samp(drawn, intervals).pvalue > 0.01 and drawn.min() >= part.ages[0]


@pytest.mark.parametrize("link", ["linear", hk.Sigmoid(4.0)], ids=str)
def test_the_last_event_carries_into_simulations_and_forecasts(link):
    model = rich_model(2, "bumps", "last", link=link)
    events = model.simulate(4000, seed=1)
    assert stats.kstest(model.check(events).residuals, "expon").pvalue > 0.01
    past = hk.Events([4.0, 4.9, 4.95], [0, 1, 0], start=0, end=5)
    ahead = model.forecast(past, 0.6, paths=6000, seed=1)
    calm = np.diff([definition.Sequence(model, past, 0).integral(t).sum() for t in (5, 5.6)])
    assert ahead.no_event == approx(np.exp(-calm[0]))
    assert np.mean(ahead.counts.sum(axis=1) == 0) == approx(ahead.no_event, abs=0.02)


@pytest.mark.parametrize("kernel", ["bumps", "free", "power"])
def test_many_types_under_a_link_simulate_exactly(kernel):
    model = rich_model(5, kernel, marks="exp", link="relu")
    events = model.simulate(3000, seed=1)
    assert stats.kstest(model.check(events).residuals, "expon").pvalue > 0.01
    ahead = model.forecast(events, 0.2, paths=6000, seed=1)
    assert np.mean(ahead.counts.sum(axis=1) == 0) == approx(ahead.no_event, abs=0.02)


def test_a_tracker_follows_the_last_event(tmp_path):
    model = rich_model(3, "bumps", "last")
    drawn = model.simulate(30, seed=1)
    events = hk.Events(drawn.times.round(1), drawn.types, start=0, end=30)
    before, after = events.split(12.05)
    tracker = hk.Tracker(model, before)
    for time, kind in zip(events.times[len(before) :], events.types[len(before) :], strict=True):
        tracker.add(time, int(kind))
        tracker.save(tmp_path / "tracker.json")
        tracker = hk.Tracker.load(tmp_path / "tracker.json")
    tracker.advance(30)
    assert tracker.log_likelihood == approx(model.log_likelihood(after))
    assert tracker.intensity(30.03) == approx(model.intensity(events, [30.03])[0])
    ours, theirs = tracker.forecast(1, seed=1), model.forecast(events, 1, seed=1)
    assert ours.no_event == approx(theirs.no_event) and ours.mean == approx(theirs.mean, rel=0.1)


def test_choose_finds_that_types_take_turns():
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.gamma(3, 1, (60, 20)), axis=1)
    trips = {"types": np.tile([0, 1], 600), "sequence": np.repeat(range(60), 20), "start": 0}
    events = hk.Events(times.ravel(), **trips, end=times[:, -1])
    train, test = events.split(0.8)
    model = hk.choose(train).model
    assert model.predict_next(test).accuracy > 0.9
    assert model.log_likelihood(test) / len(test) > -stats.gamma(3).entropy() - 0.15


SYMMETRIC = hk.Hawkes(
    [0.4, 0.4, 0.3],
    [[0.3, 0.1, 0.15], [0.1, 0.3, 0.15], [0.2, 0.2, 0.25]],
    hk.Exponential(2.0),
    labels=["buy", "sell", "news"],
)


@pytest.mark.parametrize("link", ["linear", "softplus"])
def test_a_symmetry_gives_the_maximum_among_symmetric_models(link):
    events = SYMMETRIC.simulate(1000, seed=1)
    fit = hk.fit(events, symmetry={"buy": "sell"}, link=link)
    model, order = fit.model, [1, 0, 2]
    assert np.array_equal(model.branching, model.branching[order][:, order])
    assert fit.n_parameters == 8 and fit.log_likelihood == approx(model.log_likelihood(events))
    for move in 0.003 * np.vstack([np.eye(9), -np.eye(9)]).reshape(-1, 3, 3):
        moved = model.arguments() | {"branching": model.branching + move + move[order][:, order]}
        assert hk.Hawkes(**moved).log_likelihood(events) < fit.log_likelihood
    assert fit.links()["significant"].all()
    with pytest.raises(hk.InputError, match="must have the symmetry"):
        hk.fit(events, symmetry={"buy": "sell"}, mask=np.tri(3))


def test_errors_under_a_symmetry_are_the_spread_of_its_estimates():
    drawn = (SYMMETRIC.simulate(1500, seed=seed) for seed in range(150))
    fits = [hk.fit(events, symmetry={"buy": "sell"}) for events in drawn]
    errors, models = fits[0].standard_errors, [fit.model for fit in fits]
    sampled = fits[0].sample(300, seed=1)
    for name in ("baseline", "branching", "spectral_radius"):
        spread, theirs = (np.std([getattr(m, name) for m in own], 0) for own in (models, sampled))
        assert getattr(errors, name) == approx(spread, rel=0.25)
        assert theirs == approx(spread, rel=0.25)
    assert errors.decay == approx(np.std([model.kernel.decay for model in models]), rel=0.25)
    assert np.sqrt(np.diag(fits[0].covariance)[1:4]) == approx(errors.branching[0], rel=0.1)


@pytest.mark.parametrize("link", ["linear", "relu"])
def test_each_type_learns_its_mark_exponent(link, tmp_path):
    marks = hk.Marks("exp", [1.0, -0.6], draw=np.linspace(0, 2, 9))
    truth = hk.Hawkes([0.4, 0.4], np.full((2, 2), 0.3), hk.Exponential(2.0), marks=marks)
    events = truth.simulate(4000, seed=1)
    fit = hk.fit(events, marks=hk.Marks("exp", per="type"), link=link)
    errors = fit.standard_errors.mark_exponent
    assert (abs(fit.model.marks.exponent - [1.0, -0.6]) < 3 * errors).all() and errors.max() < 0.1
    assert fit.n_parameters == 9 and fit.model.spectral_radius == approx(0.6, abs=0.04)
    fit.model.save(tmp_path / "model.json")
    assert hk.load(tmp_path / "model.json").log_likelihood(events) == approx(fit.log_likelihood)
    # The likelihood's own curvature gives those errors.
    held = hk.Marks("exp", fit.model.marks.exponent + np.array([errors[0], 0]) * 2)
    loss = fit.log_likelihood - hk.fit(events, marks=held, link=link).log_likelihood
    assert loss == approx(2, rel=0.15)


def test_a_basis_gives_a_smooth_response_from_few_effects():
    rng = np.random.default_rng(0)
    table, lags = {"time": np.arange(20_000) / 10, "x": rng.random(20_000)}, np.arange(30) / 10
    response = 2 * stats.gamma(3, scale=0.2).pdf(lags)
    truth = hk.Hawkes(0.1 + hk.Covariates(table, lags=lags, effects=response), 0, hk.Exponential(1))
    events = truth.simulate(2000, seed=1)
    fit = hk.fit(events, baseline=hk.Covariates(table, lags=lags, basis=7), mask=False)
    assert fit.n_parameters == 8
    assert np.corrcoef(fit.model.baseline_parts[0].response[0, 0], response)[0, 1] > 0.95

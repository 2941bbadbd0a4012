"""Fits with every part: recovery, nesting, known values, and what combines."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from matplotlib.figure import Figure
from pytest import approx
from samples import BASELINES, KERNELS, about, random_model, rich_model
from scipy import stats

import hawkeskit as hk
from hawkeskit import plots

OPEN = {
    "one": hk.Exponential(),
    "scales": hk.Exponential(scales=3),
    "target": hk.Exponential(per="target"),
    "pair": hk.Exponential(per="pair"),
    "power": hk.PowerLaw(),
    "heavy": hk.PowerLaw(horizon=1e4),
    "free": hk.FreeForm(5),
    "bumps": hk.Smooth(0.1, 1.5, stages=5),
}


def unknown(model):
    """A model's baseline, with its values left to be fitted."""
    parts = [
        replace(part, **{"effects" if isinstance(part, hk.Covariates) else "rates": None})
        for part in model.baseline_parts
    ]
    return sum(parts[1:], parts[0]) if parts else None


CASES = [
    *({"kernel": kind} for kind in KERNELS[1:]),
    *({"baseline": kind} for kind in BASELINES[1:]),
    *({"marks": rule} for rule in ("weight", "exp", "power")),
    *({"kernel": kind, "marks": "exp", "baseline": "sum"} for kind in ("scales", "pair", "power")),
    {"kernel": "scales", "marks": "exp", "baseline": "steps", "rank": 2},
    {"link": "relu", "baseline": "sum"},
    *({"link": "relu", "kernel": kind} for kind in ("target", "pair", "power", "free")),
    {"link": "softplus", "marks": "exp"},
    *({"kernel": kind, "marks": "exp", "rank": 2} for kind in ("power", "free")),
]


@pytest.mark.parametrize("parts", CASES, ids=lambda parts: "-".join(map(str, parts.values())))
def test_each_part_is_recovered_from_its_own_simulation(parts):
    end = 600 if parts.get("baseline") in ("covariates", "lag basis") else 5000
    model = rich_model(2, **parts, end=end)
    events, rank = model.simulate(end=end, seed=2), parts.get("rank")
    assert model.check(events).p_value > 0.003
    options = {
        "marks": parts.get("marks"),
        "link": model.link,
        "rank": rank,
        "diagonal": bool(rank),
    }
    fit = hk.fit(
        events, kernel=OPEN[parts.get("kernel", "one")], baseline=unknown(model), **options
    )
    assert fit.log_likelihood == approx(fit.model.log_likelihood(events), abs=1e-6)
    assert (
        0
        < 2 * (fit.log_likelihood - model.log_likelihood(events))
        < stats.chi2.isf(1e-3, fit.n_parameters)
    )
    if rank is None:
        errors, table = fit.standard_errors, fit.intervals()
        assert (abs(fit.model.branching - model.branching) < 4 * errors.branching).all()
        assert (abs(fit.model.baseline - model.baseline) < 4 * errors.baseline + 0.02).all()
        assert (
            abs(fit.model.kernel.shape_params() - model.kernel.shape_params())
            <= 4 * errors.shape_params.error[: model.kernel.shape_params().size]
        ).all()
        assert ((table["lower"] <= table["estimate"]) & (table["estimate"] <= table["upper"])).all()
    if parts.get("marks") in ("exp", "power"):
        assert fit.model.marks.exponent == approx(0.8, abs=0.25)
        assert fit.model.marks.mean_weights == approx(1, abs=1e-6)


@pytest.mark.parametrize(
    "parts",
    [
        {"kernel": "power", "marks": "exp", "baseline": "steps"},
        {"kernel": "pair", "marks": "power"},
        {"kernel": "scales", "baseline": "sum"},
    ],
    ids=["etas", "pair", "scales"],
)
def test_standard_errors_agree_with_the_bootstrap(parts):
    model = rich_model(2, **parts, end=2500)
    options = {
        "kernel": OPEN[parts["kernel"]],
        "baseline": unknown(model),
        "marks": parts.get("marks"),
    }
    fit = hk.fit(model.simulate(end=2500, seed=1), **options)
    ours, theirs = fit.intervals(), fit.bootstrap(30, seed=1).intervals()
    ratios = (ours["standard_error"] + 1e-3) / (theirs["standard_error"] + 1e-3)
    assert np.median(ratios) == approx(1, abs=0.2)
    assert np.mean((ratios > 0.5) & (ratios < 2)) > 0.9


@pytest.mark.parametrize("kernel", ["scales", "pair", "heavy", "free"])
def test_forecasts_continue_the_history(kernel):
    """The paths' counts match their own compensators, and the quiet ones the exact chance."""
    model = rich_model(2, kernel, "sum", "exp")
    past = hk.Events([4.0, 4.9, 4.95], [0, 1, 0], start=0, end=5, marks=[1.9, 0.3, 1.5])
    ahead = model.forecast(past, 0.6, paths=4000, seed=1)
    assert np.mean(ahead.counts.sum(axis=1) == 0) == approx(ahead.no_event, abs=0.015)
    columns = {"times": 4000, "types": 4000, "marks": 4000}
    joined = {
        n: np.append(np.tile(getattr(past, n), k), getattr(ahead.paths, n))
        for n, k in columns.items()
    }
    runs = np.append(np.repeat(range(4000), 3), ahead.paths.sequences)
    whole = hk.Events(**joined, sequence=runs, start=5, end=5.6)
    assert model.check(whole).p_value > 0.003
    assert ahead.mean == approx(model.check(whole).tables[0]["expected"] / 4000, rel=0.04)


def test_marks_come_from_the_model_or_from_a_given_distribution():
    model = hk.Hawkes([1, 1], np.eye(2) / 4, hk.Exponential(1), marks=hk.Marks("exp", 0.5, [1, 2]))
    events = model.simulate(2000, seed=1)
    assert set(events.marks) == {1, 2}
    sized = hk.fit(events.replaced(marks=events.marks + 10 * events.types), marks="exp").model
    drawn = sized.simulate(200, seed=1)
    assert set(drawn.marks - 10 * drawn.types) == {1, 2}
    assert (
        stats.kstest(model.simulate(2000, seed=1, marks=stats.norm()).marks, "norm").pvalue > 0.01
    )


def test_scales_far_apart_are_both_found():
    model = hk.Hawkes(0.5, [0.3, 0.3], hk.Exponential([0.1, 100]))
    fit = hk.fit(model.simulate(40_000, seed=1), kernel=hk.Exponential(scales=2))
    assert fit.model.kernel.decay == approx([0.1, 100], rel=0.15)
    assert fit.model.branching_by_term.ravel() == approx([0.3, 0.3], abs=0.04)


def test_a_free_form_finds_a_peak_after_a_delay():
    echo = hk.Kernel(lambda s: stats.norm.pdf(s, 3, 0.7), support=7)
    events = hk.Hawkes(0.3, 0.5, echo).simulate(3000, seed=1)
    fit, delays = hk.fit(events, kernel=hk.FreeForm(20)), np.linspace(0, 8, 161)
    assert delays[fit.model.kernel_at(delays).argmax()] == approx(3, abs=0.4)
    assert fit.model.branching.item() == approx(0.5, abs=0.08)


@pytest.mark.parametrize("seed", range(6))
def test_a_model_never_fits_worse_than_one_nested_in_it(seed):
    rng = np.random.default_rng(seed)
    model = rich_model(1 + seed % 3, rng.choice(KERNELS), "steps", "exp", seed=seed, end=100)
    events = model.simulate(rng.choice([20, 200]), seed=seed)
    two, steps = hk.Exponential(scales=2), hk.Steps(2)
    for jacobian in (
        [
            {"mask": False},
            {"kernel": hk.Exponential(2)},
            {},
            {"kernel": two},
            {"kernel": OPEN["scales"]},
        ],
        [{}, {"kernel": OPEN["target"]}, {"kernel": OPEN["pair"]}],
        [{}, {"kernel": OPEN["free"]}],
        [
            {},
            {"baseline": steps},
            {"baseline": hk.Steps(4)},
            {"baseline": hk.Steps(4) + hk.Periodic(7, 3)},
        ],
        [{}, {"marks": "exp"}, {"marks": "exp", "baseline": steps}],
        [{"kernel": two}, {"kernel": two, "baseline": steps}],
        [
            {"kernel": hk.PowerLaw(exponent=2)},
            {"kernel": hk.PowerLaw()},
            {"kernel": hk.PowerLaw(), "marks": "exp"},
        ],
    ):
        assert (
            np.diff([hk.fit(events, **options).log_likelihood for options in jacobian]).min()
            > -1e-4
        )


def test_regimes_are_no_excitation_once_the_baseline_steps():
    model = hk.Hawkes(hk.Steps(at=[500], rates=[1, 10]), 0, hk.Exponential(1))
    fits = [hk.fit(model.simulate(1000, seed=seed), baseline=hk.Steps(2)) for seed in range(20)]
    assert sum(fit.excitation_found for fit in fits) <= 2
    assert fits[0].model.baseline_at([-5, 499, 501, 2000])[:, 0] == approx([1, 1, 10, 10], rel=0.2)


def test_a_shared_drive_is_no_link_once_it_is_in_the_baseline():
    rng = np.random.default_rng(0)
    drive = {"time": np.arange(0, 5000, 10.0), "drive": rng.exponential(size=500)}
    baseline = np.full(3, 0.2) + hk.Covariates(drive, lags=[0, 4], effects=np.full((3, 1, 2), 0.4))
    events = hk.Hawkes(baseline, np.zeros((3, 3)), hk.Exponential(1)).simulate(5000, seed=1)
    links = hk.fit(events).links()
    assert (links["plain_p_value"] < 0.01).sum() >= 6 and not links["significant"].any()
    fit = hk.fit(events, baseline=hk.Covariates(pd.DataFrame(drive), lags=[0, 4]))
    assert not fit.links()["significant"].any()
    assert fit.model.baseline_parts[0].effects == approx(np.full((3, 1, 2), 0.4), abs=0.06)
    later = fit.model.with_covariates(
        {"time": [0, 10, 20], "drive": [1, -50, drive["drive"].min()]}
    )
    usual, below, least = later.baseline_at([5, 15, 25])
    assert below == approx(least)
    assert usual - least == approx(np.full(3, 0.8), abs=0.08)


def test_gaps_are_neither_scored_nor_quiet_time():
    model, gaps = random_model(2), [(start, start + 60) for start in range(40, 20_000, 100)]
    whole = model.simulate(20_000, seed=1)
    for seen in (slice(None), whole.times % 100 <= 40):
        events = hk.Events(whole.times[seen], whole.types[seen], start=0, end=20_000, gaps=gaps)
        assert (events.duration, len(events)) == (8000, np.sum(whole.times % 100 <= 40))
        fit = hk.fit(events)
        assert fit.model.branching == approx(model.branching, abs=0.04)
        assert fit.model.baseline == approx(model.baseline, rel=0.15)
        assert fit.check().passed
    assert fit.bootstrap(10, seed=1).baseline == approx(fit.standard_errors.baseline, rel=0.7)


def test_known_zeros_are_exact_and_do_not_count():
    model = random_model(3, labels="abc".replace("", " ").split())
    events, mask = about(5000, model), model.branching > 0
    fit, free = hk.fit(events, mask=mask), hk.fit(events)
    assert (fit.model.branching[~mask] == 0).all()
    assert fit.n_parameters == free.n_parameters - (~mask).sum()
    assert np.isnan(fit.links()["p_value"]).sum() == (~mask).sum()
    shuffled = pd.DataFrame(mask, list("abc"), list("abc")).iloc[::-1, [1, 2, 0]]
    assert hk.fit(events, mask=shuffled).log_likelihood == fit.log_likelihood
    assert hk.fit(events, mask=False).n_parameters == 3


@pytest.mark.parametrize("link", ["linear", "relu"])
def test_held_values_stay_and_the_rest_is_at_its_best(link):
    events = about(3000, random_model(2))
    fit = hk.fit(events, baseline=[0.3, None], branching=[[None, 0.25], [None, None]], link=link)
    assert (fit.model.baseline[0], fit.model.branching[0, 1], fit.n_parameters) == (0.3, 0.25, 5)
    assert fit.standard_errors.baseline[0] == fit.standard_errors.branching[0, 1] == 0
    for factor in (0.99, 1.01):
        moved = fit.model.branching * [[factor, 1], [1, 1]]
        other = hk.Hawkes(fit.model.baseline, moved, fit.model.kernel, link=link)
        assert other.log_likelihood(events) < fit.log_likelihood
    with pytest.raises(hk.InputError, match="no possible cause"):
        hk.fit(events, baseline=0)


@pytest.mark.parametrize("penalty", [hk.L1(30), hk.Ridge(300)], ids=["l1", "ridge"])
def test_a_penalised_fit_is_the_maximum_of_its_objective(penalty):
    events, rng = about(4000, random_model(4)), np.random.default_rng(0)
    fit = hk.fit(events, penalty=penalty)

    def objective(matrix, decay):
        paid = matrix.sum() if isinstance(penalty, hk.L1) else (matrix**2).sum() / 2
        model = hk.Hawkes(fit.model.baseline, matrix, hk.Exponential(decay))
        return model.log_likelihood(events) - penalty.strength * paid

    best = fit.model.branching, fit.model.kernel.decay
    assert fit.log_likelihood == approx(fit.model.log_likelihood(events))
    for _ in range(20):
        moved = np.maximum(best[0] + rng.normal(0, 1e-3, (4, 4)), 0), best[1] + rng.normal(0, 1e-3)
        assert objective(*moved) < objective(*best) + 1e-5


def test_a_chosen_strength_predicts_better_than_none():
    rng = np.random.default_rng(0)
    model = hk.Hawkes(np.full(30, 0.05), (rng.random((30, 30)) < 0.04) * 0.3, hk.Exponential(2))
    events, fresh = (about(4000, model, seed) for seed in (1, 2))
    plain, sparse = hk.fit(events), hk.fit(events, penalty=hk.L1())
    assert sparse.score(fresh).log_likelihood > plain.score(fresh).log_likelihood + 10
    assert np.count_nonzero(sparse.model.branching) < 0.7 * np.count_nonzero(plain.model.branching)
    assert hk.fit(events, penalty=sparse.penalty).log_likelihood == sparse.log_likelihood
    assert hk.fit(events, penalty=hk.Ridge()).penalty.strength >= 0


PARTS = {
    "shared scales": {"kernel": hk.Exponential([0.5, 20])},
    "a decay per target": {"kernel": OPEN["target"]},
    "a decay per pair": {"kernel": OPEN["pair"]},
    "a power law": {"kernel": hk.PowerLaw()},
    "a free-form kernel": {"kernel": hk.FreeForm(3)},
    "a smooth kernel": {"kernel": hk.Smooth()},
    "marks": {"marks": "exp"},
    "a mark exponent per type": {"marks": hk.Marks("exp", per="type")},
    "a changing baseline": {"baseline": hk.Steps(2) + hk.Periodic(7, 3)},
    "a baseline by the last event": {"baseline": hk.SinceLast(3)},
    "a hidden gain": {"baseline": hk.HiddenGain()},
    "gaps": {},
    "held baselines": {"baseline": [0.5, None]},
    "held branchings": {"mask": [[1, 0], [1, 1]]},
    "an L1 penalty": {"penalty": hk.L1(2)},
    "a group penalty": {"penalty": hk.GroupL1(1)},
    "a symmetry": {"symmetry": {0: 1}},
    "a ridge penalty": {"penalty": hk.Ridge(2)},
    "a link": {"link": "relu"},
    "a rank": {"rank": 1, "diagonal": True},
}
SETTINGS = [{}, PARTS["a rank"], PARTS["a link"], {"engine": "jax"}]


def documented_cells():
    page = (ROOT / "docs" / "choosing.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| ([\w -]+?)(?: \(.*\))? \|((?: (?:yes|no|-) \|){4})$", page, re.M)
    assert [name for name, _ in rows] == list(PARTS)
    cells = (
        (name, k, word)
        for name, words in rows
        for k, word in enumerate(re.findall(r"[\w-]+", words))
    )
    return [
        pytest.param(name, SETTINGS[k], word == "yes", id=f"{name}-{k}")
        for name, k, word in cells
        if word != "-"
    ]


@pytest.mark.parametrize(("name", "setting", "combines"), documented_cells())
def test_the_table_of_what_combines(name, setting, combines, tmp_path):
    drawn = rich_model(2, "scales", marks="exp").simulate(150, seed=1)
    gaps = [(40, 60)] if name == "gaps" else None
    events = hk.Events(drawn.times, drawn.types, marks=drawn.marks, start=0, end=150, gaps=gaps)
    options = PARTS[name] | setting
    if not combines:
        with pytest.raises(hk.InputError, match="does not combine") as refusal:
            hk.fit(events, **options)
        assert name in str(refusal.value).lower().replace("l1", "L1")
        return
    fit = hk.fit(events, **options)
    if options.pop("engine", None):
        assert fit.log_likelihood == approx(hk.fit(events, **options).log_likelihood, abs=1e-3)
        return
    fit.model.save(tmp_path / "model.json")
    model = hk.load(tmp_path / "model.json")
    assert model.log_likelihood(events) == approx(fit.log_likelihood)
    assert model.check(model.simulate(300, seed=1)).p_value > 1e-3
    assert np.isfinite(
        (fit.bootstrap(2, seed=1) if model.rank else fit.standard_errors).baseline
    ).all()
    assert model.forecast(events, 5, paths=50, seed=1).mean.sum() > 0
    assert "log-likelihood" in str(fit.summary())
    assert np.shape(fit.to_dict()["baseline"]) == (2,)
    assert "link" in options or 0 < model.attribute(events).background.mean() < 1
    axes = Figure().subplots(3)
    assert plots.kernels(model, axes[0]).lines
    assert plots.baseline(model, events, axes[1]).lines
    assert plots.intensity(model, events, axes[2]).lines


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"marks": "exp"}, "needs a mark for each event"),
        ({"marks": "log"}, "marks is 'log'"),
        ({"mask": [[1, 0]]}, r"mask has shape \(1, 2\)"),
        ({"mask": [[0.5, 0], [1, 1]]}, "True where a link may exist"),
        ({"baseline": hk.Periodic("1d")}, "no unit"),
        ({"baseline": hk.Periodic(1e-9)}, "Check the period"),
        ({"baseline": hk.Covariates({"time": [5, 9], "x": [0, 1]})}, "Add a row for the start"),
        ({"baseline": hk.Covariates({"time": [0, 9], "x": [1, 1]})}, "'x' never changes"),
        ({"baseline": hk.Covariates({"time": [0, 0], "x": [0, 1]})}, "two rows for time 0"),
        ({"baseline": hk.Covariates({"when": [0, 1], "x": [0, 1]})}, "need one of times"),
        ({"kernel": hk.Exponential([1, 2, 3], per="target")}, "there are 2 types"),
        ({"kernel": hk.Exponential(scales=2), "branching": [[0.1, None]] * 2}, "for each term"),
        ({"penalty": 3}, "Use hk.L1"),
    ],
)
def test_bad_parts_are_refused_by_name(options, message):
    with pytest.raises(hk.InputError, match=message):
        hk.fit(about(200, random_model(2)), **options)

import numpy as np
import pytest
from pytest import approx

import hawkeskit as hk

FILES = {
    "lobster_amzn_2012-06-21.csv": (
        {"time": "Time", "type": ["Type", "Direction"]},
        57_515,
        "keep",
    ),
    "mtgox_192000_292000_times.csv": ({}, 100_000, "keep"),
    "XRP_ETH-trades.parquet": ({"type": "side"}, 12_477, "keep"),
    "usgs_all_month.csv": ({"type": "net"}, 11_413, "keep"),
    "miyagi2003_work.etas": ({"time": 5}, 2305, "keep"),
    "retweets_niwa.csv": ({}, 4890, "spread"),
    "CollegeMsg.txt": ({"time": 3, "type": 1, "min_count": 400}, 59_835, "spread"),
    "cockroach_e070528spont.csv": ({"type": "neuron"}, 4358, "keep"),
    "cockroach_e070528citronellal.csv": (
        {"type": "neuron", "sequence": "trial", "start": 0, "end": 13},
        13_426,
        "keep",
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_no_decay_beats_the_default_fit(data, name):
    options, count, ties = FILES[name]
    fit = hk.fit(hk.read_events(data / name, **options))
    assert (len(fit.events), fit.ties.action, fit.converged) == (count, ties, True)
    factors = [*np.geomspace(1e-5, 1e5, 20), 0.99, 1.01]
    for decay in fit.model.kernel.decay * np.array(factors):
        held = hk.fit(fit.events, kernel=hk.Exponential(decay), ties="keep")
        assert held.converged and held.log_likelihood < fit.log_likelihood + 0.01


def test_mtgox(data):
    times = np.loadtxt(data / "mtgox_192000_292000_times.csv", delimiter=",")[1:5001, 1]
    events = hk.Events(times)
    # Heusser 2013, R ptproc
    published = hk.Hawkes(
        0.070223167168, jump=1.182079921093, kernel=hk.Exponential(1.795900246884)
    )
    assert published.log_likelihood(events) == approx(-6891.194749, abs=1e-5)
    fit = hk.fit(events)
    assert fit.log_likelihood == approx(-6891.194591, abs=1e-5)
    estimates = fit.model.baseline[0], fit.model.jump[0, 0], fit.model.kernel.decay
    assert estimates == approx([0.070233, 1.18265, 1.79698], rel=5e-5)
    curve = data / "mtgox_fitted_intensities_actual_times_large.csv"
    at, rates = np.loadtxt(curve, delimiter=",", skiprows=1).T
    assert published.intensity(events, at)[:, 0] == approx(rates, rel=1e-4)


def niwa(data):
    return hk.Events(np.unique(hk.read_events(data / "retweets_niwa.csv", unit="min").times))


def test_niwa(data):
    fit = hk.fit(niwa(data))
    estimates = fit.model.baseline[0], fit.model.jump[0, 0], fit.model.kernel.decay
    assert estimates == approx([0.06328099, 0.07596531, 0.07911346], rel=3e-4)  # R stelfi
    assert -1114.364127 <= fit.log_likelihood < -1114.3641


def test_lobster_and_cockroach_reference_values(data):
    fit = hk.fit(hk.read_events(data / "lobster_amzn_2012-06-21.csv", time="Time", type="Type"))
    assert (fit.model.kernel.decay, fit.log_likelihood) == approx((592.07, 71281.36), abs=0.006)
    fit = hk.fit(hk.read_events(data / "cockroach_e070528spont.csv", type="neuron"))
    assert fit.log_likelihood == approx(9213.02, abs=0.006)

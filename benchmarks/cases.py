"""What the sweep times: each kind of model at each size, odd shapes, and real files."""

from functools import partial

import numpy as np

import hawkeskit as hk
from benchmarks import space
from benchmarks.workloads import (
    DATA,
    DECAY,
    dense_model,
    draw,
    end_for,
    low_rank_model,
    relu_model,
    scales_model,
)


def _with(n_types, kernel=None, baseline=None, **parts):
    plain = dense_model(n_types)
    baseline = plain.baseline if baseline is None else baseline(plain.baseline)
    return hk.Hawkes(baseline, plain.branching, kernel or plain.kernel, **parts)


def _by_pair(n_types):
    decays = DECAY * np.random.default_rng(3).lognormal(0, 1, (n_types, n_types))
    return _with(n_types, hk.Exponential(decays, per="pair"))


def _free_form(n_types):
    plain, shape = dense_model(n_types), np.array([0.1, 0.1, 0.3, 0.5])[:, None, None]
    return hk.Hawkes(plain.baseline, shape * plain.branching, hk.FreeForm(4, DECAY))


def _cycle(rates):
    return hk.Periodic(50, rates=np.outer(rates, 1 + 0.8 * np.sin(np.arange(8) * np.pi / 4)))


def _softplus(n_types):
    model = relu_model(n_types)
    return hk.Hawkes(model.baseline, model.branching, model.kernel, link=hk.Softplus(0.2 / n_types))


def _exp_link(n_types):
    model = dense_model(n_types)
    link = hk.Exp(1 / n_types)
    return hk.Hawkes(model.baseline / 2, -model.branching / 3, model.kernel, link=link)


# The true model for a number of types, the options that fit it, and the most types it takes.
KINDS = {
    "one decay": (dense_model, {}, 1000),
    "three scales": (scales_model, {"kernel": hk.Exponential(scales=3)}, 1000),
    "decay per pair": (_by_pair, {"kernel": hk.Exponential(per="pair")}, 100),
    "power law": (partial(_with, kernel=hk.PowerLaw(0.1, 1.6)), {"kernel": hk.PowerLaw()}, 100),
    "free form": (_free_form, {"kernel": hk.FreeForm(4)}, 100),
    "marks": (partial(_with, marks=hk.Marks("exp", 0.8, [0, 1, 2])), {"marks": "exp"}, 1000),
    "cycle": (partial(_with, baseline=_cycle), {"baseline": hk.Periodic(50, 8)}, 1000),
    "L1": (dense_model, {"penalty": hk.L1(5.0)}, 1000),
    "ReLU": (relu_model, {"link": "relu"}, 100),
    "softplus": (_softplus, {"link": "softplus"}, 100),
    "exp link": (_exp_link, {"link": "exp"}, 100),
    "smooth": (_free_form, {"kernel": hk.Smooth()}, 10),
    "hidden gain": (dense_model, {"baseline": hk.HiddenGain()}, 100),
    "last event": (dense_model, {"baseline": hk.SinceLast()}, 10),
    "group L1": (dense_model, {"penalty": hk.GroupL1()}, 100),
    "low rank": (lambda n: low_rank_model(n, min(n, 8)), {"rank": 8}, 1000),
}


def of_kind(kind, n_types, count):
    build, options, _ = KINDS[kind]
    model = build(n_types)
    options = options | ({"rank": model.rank} if "rank" in options else {})
    return model, draw(model, count), options


def _drawn(model):
    return model, draw(model, 1e6), {}


def near_critical():
    plain = dense_model(10)
    return _drawn(hk.Hawkes(plain.baseline, plain.branching * 0.995 / 0.7, plain.kernel))


def uneven_types():
    shares = 1 / np.arange(1.0, 101) ** 2
    matrix = 0.3 * np.eye(100) + 0.4 * np.outer(shares / shares.sum(), np.ones(100))
    return _drawn(hk.Hawkes(shares, matrix, hk.Exponential(DECAY)))


def no_excitation():
    return _drawn(hk.Hawkes(np.full(10, 0.1), np.zeros((10, 10)), hk.Exponential(DECAY)))


def long_silences():
    model, events, _ = _drawn(dense_model(10))
    return model, hk.Events(events.times + 1e6 * (events.times // 3000), events.types), {}


def heavy_ties():
    model, events, _ = _drawn(dense_model(10))
    return model, hk.Events(np.floor(events.times), events.types), {}


def short_sequences():
    model = dense_model(10)
    return model, model.simulate(end_for(model, 15), paths=100_000, seed=1), {}


def with_places(kind, count):
    if kind == "ETAS":
        model = space.etas(space.patchy(), count / 4700)
        options = {"kernel": hk.PowerLaw(), "marks": "exp"}
    else:
        model = space.near_repeats(space.patchy(), 0.6 * count / space.END, 0.4)
        options = {"space": hk.SpatialGaussian()}
    return model, model.simulate(space.END, seed=1), options


def real(name, **reading):
    return None, hk.read_events(DATA / name, **reading), {}


REAL = {
    "lobster_amzn_2012-06-21.csv": {"time": "Time", "type": "Type", "unit": "s"},
    "cockroach_e070528citronellal.csv": {
        "type": "neuron",
        "sequence": "trial",
        "start": 0,
        "end": 13,
    },
    "miyagi2003_work.etas": {"time": 5},
    "CollegeMsg.txt": {"time": 3, "type": 1},
}


def every_case():
    """By name, functions that give the true model if there is one, events, and a fit's options."""
    cases = {
        f"{kind}, {n_types} x 1e{power}": partial(of_kind, kind, n_types, 10**power)
        for power in (3, 5, 7)
        for kind, (_, _, most) in KINDS.items()
        for n_types in (1, 10, 100, 1000)
        if n_types <= most
    }
    cases |= {
        f"places, {kind}, 1 x 1e{power}": partial(with_places, kind, 10**power)
        for power in (3, 4, 5)
        for kind in ("ETAS", "near repeats")
    }
    shapes = near_critical, uneven_types, no_excitation, long_silences, heavy_ties, short_sequences
    cases |= {f"shape: {shape.__name__.replace('_', ' ')}": shape for shape in shapes}
    present = {name: how for name, how in REAL.items() if (DATA / name).exists()}
    return cases | {f"real: {name}": partial(real, name, **how) for name, how in present.items()}

"""True models on which tests of links and intervals are calibrated: every kernel and link, with
types of very uneven rates."""

from typing import Any, NamedTuple

import numpy as np

import hawkeskit as hk


class Network(NamedTuple):
    """`options` are those of its fit."""

    model: hk.Hawkes
    end: float
    options: dict[str, Any]

    def fit(self, seed):
        return hk.fit(self.model.simulate(self.end, seed=seed), **self.options)


def uneven(count):
    return 8 / np.arange(1, count + 1) ** 1.5


def self_links():
    branching = np.diag(np.r_[0.6, 0.6, 0.6, np.zeros(47)])
    return Network(hk.Hawkes(uneven(50), branching, hk.Exponential(2)), 1000, {})


def independent(count, rate, end, **options):
    nothing = hk.Hawkes(np.ones(count) * rate, np.zeros((count, count)), hk.Exponential(1))
    return Network(nothing, end, options)


def sparse(count=12):
    """Busy and rare types, each as a source and as a target."""
    branching = np.zeros((count, count))
    branching[0, 0], branching[1, 0], branching[0, 2], branching[3, 3] = 0.5, 0.15, 0.3, 0.25
    branching[count - 1, 1], branching[2, count - 2], branching[5, 7] = 0.03, 0.5, 0.4
    return branching


def linear(kernel, fitted, shares=None, marks=None, **options):
    branching = sparse() if shares is None else np.multiply.outer(shares, sparse())
    model = hk.Hawkes(uneven(12) / 4, branching, kernel, marks=marks)
    return Network(model, 2000, {"kernel": fitted, **options})


def linked(link, scale=1.0):
    branching = sparse(8) / 4 * scale
    branching[0, 0], branching[4, 0], branching[1, 1] = -0.05, -0.02 * scale, 0.1 * scale
    link = hk.Hawkes(1, 0, hk.Exponential(1), link=link).link
    model = hk.Hawkes(link.inverse(uneven(8) / 2), branching, hk.Exponential(10), link=link)
    return Network(model, 2000, {"link": link})


def inhibited(kernel, fitted, shares=None, marks=None, link="relu"):
    branching = sparse(8)[:5, :5] / 2
    branching[0, 0], branching[4, 0], branching[1, 1], branching[2, 4] = -0.1, -0.03, 0.2, 0.3
    branching = branching if shares is None else np.multiply.outer(shares, branching)
    model = hk.Hawkes(uneven(5) / 4, branching, kernel, link=link, marks=marks)
    options = {"kernel": fitted, "link": model.link, "marks": marks and marks.rule}
    return Network(model, 1200, options)


def networks():
    decays = np.geomspace(2, 20, 12)
    sizes = hk.Marks("exp", 0.8, hk.GutenbergRichter(1.0, 0.0, 3.0, 0.1))
    bump = np.array([0.05, 0.1, 0.3, 0.3, 0.15, 0.1])
    return {
        "50 types, three self-links": self_links(),
        "60 Poisson types of 100 events": independent(60, 0.1, 1000),
        "30 Poisson neurons, ReLU at decay 200": independent(
            30, 5, 100, link="relu", kernel=hk.Exponential(200)
        ),
        "one decay": linear(hk.Exponential(5), None),
        "three scales": linear(
            hk.Exponential([0.5, 8, 200]), hk.Exponential(scales=3), [0.3, 0.4, 0.3]
        ),
        "three scales, one of them true": linear(hk.Exponential(5), hk.Exponential(scales=3)),
        "a decay per target": linear(
            hk.Exponential(decays, per="target"), hk.Exponential(per="target")
        ),
        "a decay per pair": linear(
            hk.Exponential(np.sqrt(np.outer(decays, decays[::-1]))), hk.Exponential(per="pair")
        ),
        "power law": linear(hk.PowerLaw(0.1, 2.0, 50), hk.PowerLaw(horizon=50)),
        "free form": linear(hk.FreeForm(6, 20), hk.FreeForm(6), bump),
        "smooth kernel": linear(hk.FreeForm(6, 20), hk.Smooth(), bump),
        "marks": linear(hk.Exponential(5), None, marks=sizes)._replace(options={"marks": "exp"}),
        "ReLU": linked("relu"),
        "softplus": linked(hk.Softplus(0.2)),
        "exp link": linked(hk.Exp(1.0), 0.4),
        "sigmoid": linked(hk.Sigmoid(10.0), 4),
        "ReLU, a decay per target": inhibited(
            hk.Exponential(decays[:10:2], per="target"), hk.Exponential(per="target")
        ),
        "ReLU, a decay per pair": inhibited(
            hk.Exponential(np.sqrt(np.outer(decays[:10:2], decays[8::-2]))),
            hk.Exponential(per="pair"),
        ),
        "ReLU, power law": inhibited(hk.PowerLaw(0.2, 2.0, 50), hk.PowerLaw(horizon=50)),
        "ReLU, marks": inhibited(hk.Exponential(5), None, marks=sizes),
        "sigmoid, smooth kernel": inhibited(
            hk.FreeForm(4, 12), hk.Smooth(), [0.1, 0.3, 0.4, 0.2], link=hk.Sigmoid(4.0)
        ),
        "softplus, free form": inhibited(
            hk.FreeForm(4, 12), hk.FreeForm(4), [0.1, 0.3, 0.4, 0.2], link=hk.Softplus(0.2)
        ),
    }


def trial(network, seed):
    """The false share of the significant links, the share of the true ones found, and whether
    each interval holds the truth, by kind."""
    model, fit = network.model, network.fit(seed)
    links, table = fit.links(), fit.intervals()
    real = model.branching_by_term.any(axis=0)
    kept = real[links["target"].astype(int), links["source"].astype(int)][links["significant"]]
    truths = {"baseline": model.baseline, "branching": model.branching.ravel()}
    hits = {}
    for name, truth in (truths | {"spectral_radius": model.spectral_radius}).items():
        rows = table["parameter"] == name
        hits[name] = (table["lower"][rows] <= truth) & (truth <= table["upper"][rows])
    hits["no link"] = hits["branching"][~real.ravel()]
    hits["branching"] = hits["branching"][real.ravel()]
    return (~kept).sum() / max(kept.size, 1), kept.sum() / max(real.sum(), 1), hits, fit


def calibration(network, runs):
    """The means of `trial`."""
    false, found, hits = zip(*(trial(network, seed)[:3] for seed in range(runs)), strict=True)
    coverage = {kind: np.mean([own[kind] for own in hits], axis=0) for kind in hits[0]}
    return np.mean(false), np.mean(found), coverage

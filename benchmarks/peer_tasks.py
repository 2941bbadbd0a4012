"""What each peer is asked to do. This runs in the peers' environment, without hawkeskit.

A task sets up, and returns the work to time and a function that reads its result. A fit's
result is (baseline, branching, decay), where the decay may be a matrix.
"""

import contextlib
import pickle
import sys

import numpy as np

from benchmarks.measure import timed


def hawkes_rs_fit(arrays, end, decay):
    from hawkes import multivariate, univariate

    def read(fit):
        return fit.parameters.baseline, fit.parameters.excitation, fit.parameters.decay

    if len(arrays) == 1:
        return lambda: univariate.fit(arrays[0], end), read
    return lambda: multivariate.fit(arrays, end), read


def hawkes_rs_fit_each(groups, end):
    tasks = [hawkes_rs_fit(arrays, end, None) for arrays in groups]
    return lambda: [work() for work, _ in tasks], lambda fits: list(map(tasks[0][1], fits))


def hawkes_engine_fit(arrays, end, decay):
    import hawkes_engine

    times = np.concatenate(arrays)
    order = np.argsort(times)
    events = times[order], np.repeat(np.arange(len(arrays)), list(map(len, arrays)))[order]
    options = {"T": end, "shared_decay": True, "se_method": None, "ridge_report": False, "seed": 1}
    return lambda: hawkes_engine.fit(*events, M=len(arrays), **options), lambda f: (
        f.mu,
        f.alpha / f.beta,
        f.beta,
    )


def intensify_fit(arrays, end, decay, learn=True):
    import intensify

    count = len(arrays)

    def kernel():
        return intensify.ExponentialKernel(0.3 / count, 1.0 if learn else decay)

    def work():
        if count == 1:
            return intensify.Hawkes(mu=0.5, kernel=kernel()).fit(arrays[0], T=end)
        kernels = [[kernel() for _ in arrays] for _ in arrays]
        model = intensify.MultivariateHawkes(count, 0.5 / count, kernels)
        return model.fit(arrays, T=end, fit_decay=learn)

    def read(fit):
        kernels = [[fit.params["kernel"]]] if count == 1 else fit.params["kernel_matrix"]
        pairs = np.array([[(k.alpha, k.beta) for k in row] for row in kernels])
        return fit.params["mu"], pairs[..., 0], pairs[..., 1]

    return work, read


def intensify_fit_given(arrays, end, decay):
    return intensify_fit(arrays, end, decay, learn=False)


def tick_fit_given(arrays, end, decay):
    from tick.hawkes import HawkesExpKern

    def work():
        learner = HawkesExpKern(decay, gofit="least-squares", penalty="none", max_iter=1000)
        learner.fit(arrays)
        return learner

    return work, lambda fit: (fit.baseline, fit.adjacency, decay)


def intensify_power_fit(times, end):
    """A power law's result is (baseline, K, c, p), as in K / (delay + c)^p."""
    import intensify

    def work():
        return intensify.Hawkes(mu=0.5, kernel=intensify.PowerLawKernel(0.1, 0.8, 0.5)).fit(
            times, T=end
        )

    def read(fit):
        kernel = fit.params["kernel"]
        return fit.params["mu"], kernel.alpha, kernel.c, 1 + kernel.beta

    return work, read


def intensify_mixture_fit(times, end):
    """Its kernel is a mixture that only resembles a power law, so it reports its own likelihood."""
    import intensify

    def work():
        kernel = intensify.ApproxPowerLawKernel(0.5, 0.5, 0.01, r=2.0)
        return intensify.Hawkes(mu=0.5, kernel=kernel).fit(times, T=end)

    return work, lambda fit: fit.log_likelihood


def hawkesbook_power_fit(times, end):
    import hawkesbook

    hawkesbook.power_mle(times[:100], times[100])  # compiles
    return lambda: hawkesbook.power_mle(times, end), tuple


def hawkes_rs_simulate(baseline, branching, decay, end):
    from hawkes import multivariate, univariate

    if len(baseline) == 1:
        model = univariate.Parameters(baseline[0], branching[0, 0], decay)
        return lambda: univariate.simulate(model, end, 1), len
    model = multivariate.Parameters(baseline, branching, decay)
    return lambda: multivariate.simulate(model, end, 1), lambda arrays: sum(map(len, arrays))


def hawkes_engine_simulate(baseline, branching, decay, end, method="cluster"):
    import hawkes_engine

    model = baseline, decay * branching, np.full(branching.shape, decay), end
    return lambda: hawkes_engine.simulate(*model, method=method, seed=1), lambda path: len(path[0])


def hawkes_engine_thin(baseline, branching, decay, end):
    return hawkes_engine_simulate(baseline, branching, decay, end, "thinning")


def tick_simulate(baseline, branching, decay, end):
    from tick.hawkes import SimuHawkesExpKernels

    def work():
        options = {"baseline": baseline, "end_time": end, "seed": 1, "verbose": False}
        run = SimuHawkesExpKernels(branching, decay, force_simulation=True, **options)
        run.threshold_negative_intensity(bool((branching < 0).any()))
        run.simulate()
        return run

    return work, lambda run: run.n_total_jumps


def nemos_fit(times, types, end, decays, width=1e-3):
    """The same terms, from counts in bins, by 100 steps of its L-BFGS. The result is each log rate,
    and the heights of the terms."""
    from nemos.glm import PopulationGLM
    from scipy.signal import lfilter

    def work():
        counts = np.zeros((round(end / width), types.max() + 1), np.float32)
        np.add.at(counts, ((times / width).astype(int), types), 1)
        fades = np.exp(-decays * width)
        states = np.hstack([lfilter([0, fade], [1, -fade], counts, axis=0) for fade in fades])
        model = PopulationGLM(solver_name="LBFGS", solver_kwargs={"maxiter": 100})
        return model.fit(states.astype(np.float32), counts)

    def read(model):
        heights = np.array(model.coef_, float).reshape(decays.size, types.max() + 1, -1)
        return np.array(model.intercept_, float) - np.log(width), heights.swapaxes(1, 2)

    return work, read


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        work, read = globals()[sys.argv[1]](**pickle.load(sys.stdin.buffer))
        seconds, result = timed(work)
    pickle.dump((seconds, read(result)), sys.stdout.buffer)

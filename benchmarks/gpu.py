"""The JAX engine on a GPU, in float64."""

import jax

import hawkeskit as hk
import hawkeskit.jax as hj
from benchmarks import plain_scan
from benchmarks.measure import header, row, seconds, timed
from benchmarks.workloads import dense_model, draw, fit_from_arrays, low_rank_model


def value_and_gradient(model, events):
    """The compiled work, and the bytes that it needs on the device, its data included."""
    params = hj.parameters(model)
    params.pop("diagonal", None)
    data = hj.prepare(events, model.rank, diagonal=False, links=False)
    compiled = jax.jit(jax.value_and_grad(hj.log_likelihood)).lower(params, data).compile()
    memory = compiled.memory_analysis()
    size = memory.argument_size_in_bytes + memory.temp_size_in_bytes + memory.output_size_in_bytes
    return lambda: jax.block_until_ready(compiled(params, data)), size


def run(limit):
    if jax.default_backend() != "gpu":
        raise SystemExit("JAX has no GPU here.")
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}\n")
    header("Work", "Time", "Device memory", "Log-likelihood", "By the Numba engine")
    # First, so that JAX's start and all compiling count.
    events = draw(dense_model(1000), 1e7)
    time, fit = timed(fit_from_arrays(events, engine="jax"))
    work = f"dense fit, 1,000 types, 1e7 events (converged: {fit.converged})"
    row(
        work,
        seconds(time),
        "",
        f"{fit.log_likelihood:.3f}",
        f"{fit.model.log_likelihood(events):.3f}",
    )
    cases = [(low_rank_model(1000, 8), 24), (dense_model(125), 22), (dense_model(1000), 22)]
    for model, power in cases:
        events = draw(model, 2**power)
        kind = f"{model.n_types:,} types, {'rank 8' if model.rank else 'dense'}, 2^{power} events"
        exact = f"{model.log_likelihood(events):.3f}"
        with jax.enable_x64():
            work, size = value_and_gradient(model, events)
            time, (value, _) = timed(work)
            memory = f"{size / 2**30:.2f} GiB"
            row(f"value and gradient, {kind}", seconds(time), memory, f"{value:.3f}", exact)
            if model.rank:
                time, (value, _) = timed(plain_scan.value_and_gradient(model, events))
                row("the same by the plain scan", seconds(time), "", f"{value:.3f}", exact)
                time, fit = timed(lambda events=events: hk.fit(events, rank=8, engine="jax"))
                scores = f"{fit.log_likelihood:.3f}", f"{fit.model.log_likelihood(events):.3f}"
                row(f"that whole fit (converged: {fit.converged})", seconds(time), "", *scores)

"""The yardstick for low rank: the likelihood as one plain `lax.associative_scan`."""

import jax
import jax.numpy as jnp


def log_likelihood(params, times, types, end):
    """For one sequence that starts at 0 and has no ties."""
    baseline, u, v, decay = (params[name] for name in ("baseline", "u", "v", "decay"))
    factors = jnp.exp(-decay * jnp.diff(times))[:, None]

    def join(earlier, later):
        return earlier[0] * later[0], later[0] * earlier[1] + later[1]

    _, states = jax.lax.associative_scan(join, (factors, factors * v[types[:-1]]))
    excited = jnp.pad((u[types[1:]] * states).sum(axis=1), (1, 0))
    triggered = (v @ u.sum(axis=0))[types] @ -jnp.expm1(-decay * (end - times))
    return jnp.log(baseline[types] + decay * excited).sum() - baseline.sum() * end - triggered


def value_and_gradient(model, events):
    """A compiled function of no arguments."""
    params = {"baseline": model.baseline, "u": model.u, "v": model.v, "decay": model.kernel.decay}
    arguments = jax.device_put((params, events.times, events.types, events.end))
    compiled = jax.jit(jax.value_and_grad(log_likelihood)).lower(*arguments).compile()
    return lambda: jax.block_until_ready(compiled(*arguments))

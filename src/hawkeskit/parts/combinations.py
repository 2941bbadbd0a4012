"""Which parts do not combine, each with its reason. All others do."""

from hawkeskit.errors import InputError

RANK, LINK, JAX, STREAMED = "a rank", "a link", "engine='jax'", "streaming"
GAIN, OWN_GAINS = "a hidden gain", "a hidden gain per type"
SET_BASELINE = "a held or changing baseline"

_OWN_DECAYS = "targets that differ in their decays cannot share the state of a few factors"
_SINGLE_EDGES = "factors have no parameter for a single edge"
_REASONS = {
    (RANK, LINK): "each type's intensity is integrated alone, so factors would save nothing",
    (RANK, "a decay per target"): _OWN_DECAYS,
    (RANK, "a decay per pair"): _OWN_DECAYS,
    (RANK, "held branchings"): _SINGLE_EDGES,
    (RANK, "an L1 penalty"): _SINGLE_EDGES,
    (GAIN, LINK): "the excitation's integral would differ from level to level",
    (GAIN, STREAMED): "its likelihood reads the events forwards and then backwards",
    (OWN_GAINS, SET_BASELINE): "the solver takes one exposure for all types",
    (JAX, GAIN): "its filter takes one event at a time",
    (JAX, LINK): "the number of points in the integral depends on the parameters",
    (JAX, STREAMED): "a pass would spend its time in reading and copying. Use read_events",
}


def require_combination(features: set[str]) -> None:
    for (one, other), reason in _REASONS.items():
        if {one, other} <= features:
            name = one if one == JAX else one.capitalize()
            raise InputError(f"{name} does not combine with {other}: {reason}.")

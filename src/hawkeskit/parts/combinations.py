"""Which parts do not combine, each with its reason. All others do."""

from hawkeskit.errors import InputError

RANK, LINK, JAX, STREAMED = "a rank", "a link", "engine='jax'", "streaming"
GAIN, OWN_GAINS = "a hidden gain", "a hidden gain per type"
SYMMETRY, SINCE_LAST = "a symmetry", "a baseline by the last event"
OWN_EXPONENTS = "a mark exponent per type"
PLACES = "a model with places or a changing completeness"
SET_BASELINE = "a held or changing baseline"

_OWN_DECAYS = "targets that differ in their decays cannot share the state of a few factors"
_SINGLE_EDGES = "factors have no parameter for a single edge"
_ONE_TERM = "an edge then has one term. Use an L1 penalty"
_NO_IMAGE = "its optimum is a local one, which need not be its own mirror image"
_ONE_EXPONENT = "its loops carry one exponent"
_ONE_KERNEL = "its sums over pairs read one kernel in time"
_UNPENALISED = "a penalty's strength is set for times alone. Give a mask"
_REASONS = {
    (PLACES, LINK): "the intensity would have to be integrated over the map between all events",
    (PLACES, RANK): "its work lies in the pairs of events, which factors do not lessen",
    (PLACES, GAIN): "the gain's filter takes the excitation from a recursion in time",
    (PLACES, SINCE_LAST): "its events come in family trees, which no other event disturbs",
    (PLACES, SYMMETRY): "each type has its own background, which is not mirrored",
    (PLACES, OWN_EXPONENTS): _ONE_EXPONENT,
    (PLACES, "a decay per target"): _ONE_KERNEL,
    (PLACES, "a decay per pair"): _ONE_KERNEL,
    (PLACES, "an L1 penalty"): _UNPENALISED,
    (PLACES, "a ridge penalty"): _UNPENALISED,
    (PLACES, "a group penalty"): _UNPENALISED,
    (PLACES, JAX): "each event has its own list of sources",
    (PLACES, STREAMED): "every event bears on all that follow it",
    (RANK, LINK): "each type's intensity is integrated alone, so factors would save nothing",
    (RANK, "a decay per target"): _OWN_DECAYS,
    (RANK, "a decay per pair"): _OWN_DECAYS,
    (RANK, "held branchings"): _SINGLE_EDGES,
    (RANK, "an L1 penalty"): _SINGLE_EDGES,
    (RANK, "a group penalty"): _SINGLE_EDGES,
    ("a group penalty", "a decay per target"): _ONE_TERM,
    ("a group penalty", "a decay per pair"): _ONE_TERM,
    ("a group penalty", GAIN): "the gain's turns would change the units of an edge's size",
    ("a group penalty", JAX): "its curvature is taken source by source",
    (SYMMETRY, RANK): _NO_IMAGE,
    (SYMMETRY, GAIN): _NO_IMAGE,
    (SYMMETRY, "a decay per target"): _NO_IMAGE,
    (SYMMETRY, "a decay per pair"): _NO_IMAGE,
    (SYMMETRY, OWN_EXPONENTS): _NO_IMAGE,
    (SYMMETRY, STREAMED): "it reads the events beside their mirror image",
    (SYMMETRY, JAX): "it reads the events beside their mirror image",
    (OWN_EXPONENTS, RANK): _ONE_EXPONENT,
    (OWN_EXPONENTS, JAX): _ONE_EXPONENT,
    (OWN_EXPONENTS, "a decay per target"): "its search takes one exponent",
    (OWN_EXPONENTS, "a decay per pair"): "its search takes one exponent",
    (SINCE_LAST, GAIN): "the gain's filter takes a baseline that no event changes",
    (SINCE_LAST, STREAMED): "a piece would need the last event of the one before",
    (SINCE_LAST, RANK): "it has levels for each pair of types, which factors are there to avoid",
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

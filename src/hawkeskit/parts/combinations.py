"""Which parts combine. Any other combination is refused by name."""

from hawkeskit.errors import InputError

RANK, LINK, JAX, STREAMED = "a rank", "a link", "engine='jax'", "streaming"

# Dense linear models take every part. Each of these settings takes only the parts listed.
TAKES = {
    RANK: {"shared scales", "marks", "a changing baseline", "gaps", JAX},
    LINK: {"shared scales", "a changing baseline", "gaps", "held values", "a ridge penalty"},
    JAX: {
        "shared scales",
        "marks",
        "a changing baseline",
        "gaps",
        "held values",
        "a ridge penalty",
        "an L1 penalty",
        RANK,
    },
}


def require_combination(features: set[str], link: str) -> None:
    """`link` is the link's name, for the message."""
    if {STREAMED, JAX} <= features:
        raise InputError(f"Streaming does not combine with {JAX}. Use read_events.")
    for setting in (LINK, RANK, JAX):
        if setting in features and (
            others := sorted(features - TAKES[setting] - {setting, STREAMED})
        ):
            name = f"The {link} link" if setting == LINK else setting[0].upper() + setting[1:]
            name = setting if setting == JAX else name
            raise InputError(f"{name} does not combine with {others[0]}. Drop one.")

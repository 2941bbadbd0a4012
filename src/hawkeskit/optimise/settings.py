"""The numbers that steer a search over time scales and a Newton climb, each with its reason."""

from typing import NamedTuple


class Peaks(NamedTuple):
    """Which peaks of a profile are worth a climb: the highest, and those that pass this `share` of
    its gain less `slack` nats, up to `most` in all."""

    share: float
    slack: float
    most: int


class Settings(NamedTuple):
    # A coarse grid, or a sample of the events, can understate a peak by about 40%.
    usual_peaks: Peaks = Peaks(0.6, 0.02, 3)
    # Where noise makes many peaks, the events are few and climbs cost little.
    noisy_peaks: Peaks = Peaks(0.6, 0.02, 16)
    # A further scale gains far more once the others have made room for it.
    added_peaks: Peaks = Peaks(0.2, 0.0, 3)
    # A profile of whole fits on a fine grid errs by no more than a few nats.
    exact_peaks: Peaks = Peaks(1.0, 3.0, 3)
    # A few passes at rank one say little, and each start of a low-rank fit is dear.
    factor_peaks: Peaks = Peaks(0.5, 0.0, 2)
    # A leap to another optimum must gain this many nats to earn a further round of them.
    leap_nats: float = 1.0
    # Climbs take 3 to 30 passes, so one that takes this many is lost.
    max_passes: int = 200
    # In the log of a shape parameter: over a factor of two the profile is far from quadratic.
    longest_stride: float = 0.7
    # A reach that failures have cut to this is lost in rounding. After a success it is at least
    # the second, lest the climb crawl.
    stuck_reach: float = 1e-7
    restored_reach: float = 0.01
    # A stride that is suddenly longer than this many of the last comes from a false curvature.
    stride_growth: float = 5.0
    # What a failure divides a step by.
    retreat: float = 3.0
    # Theta's response to the shape parameters is only linear, so a step that loses gets this many
    # steps at its new shape parameters.
    corrections: int = 4
    # Correcting an overshoot can lead straight back, so it must win this share of theta's promise.
    earnest_share: float = 0.01
    # A step that promises fewer nats than this may fail through rounding alone.
    rounding_nats: float = 2e-3
    # With this many nats an event to gain in theta, the profile's slope means little.
    far_nats: float = 0.01
    # If theta holds this share of what is left, a failure may be the fault of its own step.
    theta_share: float = 0.1
    # Within this stride the estimate of what is left errs by less than that factor, so a climb
    # that is further behind a rival is given up.
    settled_stride: float = 0.2
    optimism: float = 3.0
    # The curvature hardly changes over a stride this short, in a climb whose gains shrink by that
    # factor a pass and are under so many nats an event. It then serves again, which halves a pass.
    short_stride: float = 0.08
    closing_ratio: float = 8.0
    near_nats: float = 1e-3
    # With fewer events or narrower rows that saves nothing, and with more entries it takes too
    # much memory.
    reuse_events: int = 50_000
    reuse_width: int = 16
    reuse_entries: int = 1 << 23
    # So many first-order passes leave three or four of Newton's.
    first_order_passes: int = 14
    # What the passes that only find a start may leave out of an intensity.
    rough_share: float = 0.01
    # How far a response may pass zero, in standard deviations of a type's count.
    overshoot: float = 0.01
    # A baseline keeps every intensity above zero, so it keeps this share of itself in each step
    # until its row has under so many nats to gain, and the stride is under the last.
    kept_baseline: float = 0.1
    cautious_nats: float = 0.1
    cautious_stride: float = 0.05
    # Rows with this share of the greatest gain, if that is over so many nats and they are at most
    # one in so many, get their own passes, to that tolerance.
    straggler_share: float = 0.01
    straggler_nats: float = 0.5
    straggler_ratio: int = 4
    straggler_tolerance: float = 0.05
    straggler_passes: int = 30
    # Under L1 and a link, signs settle in two or three rounds.
    sign_changes: int = 12
    # A row this wide is worth a thread of its own.
    wide_row: int = 150


SETTINGS = Settings()

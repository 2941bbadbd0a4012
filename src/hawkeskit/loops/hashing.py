"""Random bits that depend only on what they are drawn for."""

from typing import Any

import numpy as np


def combine(key: Any, value: Any) -> Any:
    """SplitMix64 on uint64: every bit of the key and the value moves every bit of the result."""
    bits = key + (value + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))

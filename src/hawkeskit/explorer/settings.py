"""What the page starts from: its presets, its sliders' ranges and its kernel."""

import math
from typing import Any

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.explorer.kernels import kernel_settings, split_branching
from hawkeskit.explorer.reduction import Reduction, reduce_model
from hawkeskit.model import Hawkes
from hawkeskit.parts.kernels.erlang import Exponential

# One decay is set by its jumps and that decay. Other kernels keep their shapes.
_BY_JUMP = {"strength": "jump", "speed": "decay"}
_BY_BRANCHING = {"strength": "branching", "speed": "speed"}


def teaching_settings() -> dict[str, Any]:
    start = {"baseline": [1, 0.6], "strength": [0] * 4, "speed": 2, "end": 40, "link": "linear"}

    def preset(**changes: Any) -> dict[str, Any]:
        return start | changes

    return {
        "labels": ["Type 1", "Type 2"],
        "unit": None,
        "notes": [],
        "names": _BY_JUMP,
        "kernel": kernel_settings(Exponential(1.0), np.ones((1, 2, 2)), 0.0),
        "scales": {"softplus": 0.5, "exp": 1, "sigmoid": 8},
        "ranges": {
            "baseline": [{"low": 0, "high": 5}] * 2,
            "strength": [{"low": -4, "high": 4}] * 4,
            "speed": {"low": 0.1, "high": 20},
            "end": {"low": 5, "high": 400},
        },
        "presets": {
            "Independent": start,
            "Self-exciting": preset(baseline=[0.5, 0.4], strength=[1.4, 0, 0, 1.2]),
            "One drives two": preset(baseline=[0.5, 0.1], strength=[0, 0, 3, 0]),
            "Near critical": preset(baseline=[0.2, 0.2], strength=[1, 0.9, 0.9, 1]),
            "Refractory": preset(baseline=[3, 2], strength=[-4, 0, 0, -4], link="relu"),
            "Rivals": preset(baseline=[1, 1], strength=[0.7, -2, -2, 0.7], speed=1, link="relu"),
            "Explosive": preset(strength=[1.2, 1, 1, 1.2]),
        },
    }


def model_settings(model: Hawkes) -> dict[str, Any]:
    shown = reduce_model(model)
    link = model.link
    by_jump = shown.kernel.shared_scales and shown.kernel.n_terms == 1
    speed = float(shown.kernel.values()[0]) if by_jump else 1.0
    fastest = float(shown.kernel.closed_form().rates.max())
    rate = float(np.nan_to_num(shown.rates.sum(), posinf=0)) or fastest
    each = rate / shown.types.size
    end = _window(rate, float(link(shown.baseline).sum()))
    branching, mix = split_branching(shown.branching)
    strength = (branching * speed).ravel()
    scales = {"softplus": each / 5, "exp": each, "sigmoid": 10 * rate}
    start = {"baseline": shown.baseline.tolist(), "speed": speed, "end": end, "link": link.name}
    return {
        "labels": [model.labels[code] for code in shown.types],
        "unit": model.unit,
        "notes": shown.notes + _slider_notes(shown, branching),
        "names": _BY_JUMP if by_jump else _BY_BRANCHING,
        "kernel": kernel_settings(Exponential(1.0) if by_jump else shown.kernel, mix, end),
        "scales": scales | ({link.name: link.size} if link.name in scales else {}),
        "ranges": {
            "baseline": [_range_about(value, each, link.signed) for value in shown.baseline],
            "strength": [_range_about(value, speed, signed=True) for value in strength],
            "speed": {"low": speed / 20, "high": speed * 20},
            "end": {"low": min(end / 20, 20 / fastest), "high": end * 10},
        },
        "presets": {
            "The model": start | {"strength": strength.tolist()},
            "No excitation": start | {"strength": [0] * strength.size},
        },
    }


def _window(rate: float, resting: float) -> float:
    """Long enough for about 100 events, and for several cascades where those are large."""
    events = min(max(100, 10 * rate / (resting or rate)), 500)
    return _round_up(events / rate)


def _range_about(value: float, usual: float, signed: bool) -> dict[str, float]:
    """The slider moves by equal factors above its `knee`, so it suits small values as large."""
    high = _round_up(max(2.5 * abs(value), usual))
    negligible = abs(value) < 1e-7 * high
    knee = high / 1000 if negligible else abs(value) / 4
    return {"low": -high if signed else 0, "high": high, "knee": knee}


def _round_up(value: float) -> float:
    power = 10.0 ** math.floor(math.log10(value))
    return float(f"{next(step for step in (1, 2, 5, 10) if step * power >= value) * power:.1g}")


def _slider_notes(shown: Reduction, branching: Floats) -> list[str]:
    if np.allclose(branching, shown.branching.sum(axis=0), atol=0):
        return []
    return ["Where a pair's terms cancel, its slider is the sum of the positive ones."]

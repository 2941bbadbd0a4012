"""The slowest shapes of data, each beside release 0.2.0, which is taken from git."""

import io
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import warnings
from dataclasses import replace

import numpy as np

import hawkeskit as hk
from benchmarks.measure import header, row, seconds, timed
from benchmarks.workloads import DATA, ROOT, dense_model, draw, scales_model

RELEASE = "eedf269"


def _drawn(model, count, **options):
    return draw(model, count), options


def _by_pair(count):
    plain = dense_model(100)
    decays = 2 * np.random.default_rng(3).lognormal(0, 1, (100, 100))
    model = hk.Hawkes(plain.baseline, plain.branching, hk.Exponential(decays, per="pair"))
    return _drawn(model, count, kernel=hk.Exponential(per="pair"))


def _unexcited(count):
    plain = dense_model(10)
    return _drawn(hk.Hawkes([0.1] * 10, 0 * plain.branching, plain.kernel), count)


def _tied(count):
    events = draw(dense_model(10), count)
    return hk.Events(events.times // 1, events.types), {}


def _scales(count):
    return _drawn(scales_model(1000), count, kernel=hk.Exponential(scales=3))


def _messages(_):
    return hk.read_events(DATA / "CollegeMsg.txt", time=3, type=1), {}


def _dense(n_types):
    return lambda count: _drawn(dense_model(n_types), count)


def _errors(fit):
    return fit.standard_errors


def _check(fit):
    return fit.model.check(fit.events)


# What gives the events and options, how many events, and what is timed after the fit.
CASES = {
    "500 types, 1e6": (_dense(500), 1e6, None),
    "1,000 types, 1e6; errors": (_dense(1000), 1e6, _errors),
    "2,000 types, 1e6": (_dense(2000), 1e6, None),
    "1,000 types, 1e7; errors": (_dense(1000), 1e7, _errors),
    "CollegeMsg.txt; errors": (_messages, 0, _errors),
    "a decay per pair, 100 types, 1e5": (_by_pair, 1e5, None),
    "three scales, 1,000 types, 1e5": (_scales, 1e5, None),
    "an ordinary fit, 10 types, 1e6": (_dense(10), 1e6, None),
    "no excitation, 10 types, 1e6": (_unexcited, 1e6, None),
    "heavy ties, 10 types, 1e6": (_tied, 1e6, None),
    "1 type, 1e7; check": (_dense(1), 1e7, _check),
}


def _measure(name):
    """The fit's seconds and log-likelihood, and the seconds of what follows it."""
    make, count, after = CASES[name]
    events, options = make(count)
    warm = hk.fit(draw(dense_model(150), 2e4)), hk.fit(_tied(1e4)[0]), hk.fit(_dense(1)(1e4)[0])
    for fit in warm if after else ():  # so that nothing is left to compile
        after(fit)
    time, fit = timed(lambda: hk.fit(events, progress=False, **options))
    return time, fit.log_likelihood, after and timed(lambda: after(replace(fit)), 5)[0]


def _in_a_process(name, source, limit):
    command = [sys.executable, "-m", "benchmarks.corners", name]
    try:
        environment = os.environ | {"PYTHONPATH": source}
        return json.loads(subprocess.check_output(command, env=environment, timeout=limit))
    except subprocess.TimeoutExpired:
        return None


def _cell(ours, theirs):
    if theirs is None:
        return seconds(ours)
    return f"{seconds(ours)} against {seconds(theirs)}, {theirs / ours:.1f}x"


def run(limit, only=""):
    header("Case", "Fit", "Nats above 0.2.0", "Then")
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder)
        released = f"{folder}/src"
        for name in filter(re.compile(only).search, CASES):
            fit, value, then = _in_a_process(name, "", None)
            old_fit, old_value, old_then = _in_a_process(name, released, 10 * limit) or [None] * 3
            gain = "" if old_value is None else f"{value - old_value:+.2f}"
            row(name, _cell(fit, old_fit), gain, _cell(then, old_then) if then else "")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(_measure(sys.argv[1])))

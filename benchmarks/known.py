"""Real events whose network is known, and scores against it."""

import numpy as np
import pandas as pd

import hawkeskit as hk


def synapses(folder):
    truth = pd.read_csv(folder / "synapses20_truth.csv").query("weight > 0")
    events = hk.read_events(folder / "synapses20_spikes.csv", type="neuron")
    return events, set(zip(truth["from"], truth["to"], strict=True))


def alarms(folder):
    truth = pd.read_csv(folder / "alarms18_truth.csv")
    columns = {"time": "start_timestamp", "type": "alarm_id", "sequence": "device_id"}
    events = hk.read_events(folder / "alarms18.csv", **columns)
    return events, set(zip(truth["from"], truth["to"], strict=True))


def named_edges(links):
    """The significant ones between two types."""
    pairs = zip(*(links[end][links["significant"]] for end in ("source", "target")), strict=True)
    return {(source, target) for source, target in pairs if source != target}


def matthews(found, truth, n_types):
    pairs = [(i, j) for i in range(n_types) for j in range(n_types) if i != j]
    return np.corrcoef([pair in found for pair in pairs], [pair in truth for pair in pairs])[0, 1]

"""Tests of the single edges of a fit with places."""

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.inference.spatial.information import SpatialInformation
from hawkeskit.optimise.newton import maximise
from hawkeskit.optimise.significance import freedom_of_edge, tail
from hawkeskit.parts.kernels.expansion import overlaps
from hawkeskit.work import announce, quietly

_NATS_LEFT, _MOST_PASSES = 0.01, 30


def edge_p_values(information: SpatialInformation, searched: float) -> Floats:
    """Of each pair, from what its target loses without it. Targets are fitted apart, so one climb
    drops a source from them all."""
    objective, theta = information.objective.over(information.pairing.kept()), information.theta
    known = np.full(theta.shape, np.nan) if objective.held is None else objective.held

    def best(held: Floats) -> Floats:
        objective.held = held
        with quietly():
            found = maximise(
                objective,
                theta,
                information.shape_params,
                None,
                _NATS_LEFT,
                max_passes=_MOST_PASSES,
            )
        assert found.by_target is not None
        return found.by_target

    whole, gains = best(known), np.zeros((len(theta), len(theta)))
    for j in range(len(theta)):
        announce("Testing the links", j / len(theta))
        gains[:, j] = whole - best(np.where(objective.layout.sources == j, 0.0, known))
    gains[information.model.branching == 0] = 0.0
    mixture = information.model.kernel.mixture(objective.catalogue.span)
    chances = freedom_of_edge(overlaps(mixture), False)
    # One close pair of rare events can gain much, and its tail is that of a further freedom.
    return tail(
        gains.ravel(), np.arange(1.0, chances.size + 1), np.append(0.0, chances[1:]), searched
    )

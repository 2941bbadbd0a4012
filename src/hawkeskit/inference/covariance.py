"""The joint uncertainty of a dense fit: a block for each target, and the shape parameters that
join them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd
lazy from scipy import sparse

from hawkeskit.arrays import Floats, Ints
from hawkeskit.errors import InputError
from hawkeskit.inference.blocks import Block, Row, block_of, shape_param_covariance
from hawkeskit.inference.curvature import Optimum
from hawkeskit.inference.uncertainty import shape_param_labels
from hawkeskit.model import Hawkes
from hawkeskit.optimise.matrices import root_of
from hawkeskit.optimise.symmetry import mirror_places

_MAX_PARAMETERS = 10_000


class _Target(NamedTuple):
    """Entries `places` of theta, laid flat and followed by the shape parameters, move by
    `root @ z + response @ shift`, for a standard normal z and a shift of the shared ones."""

    places: Ints
    # Dense or sparse.
    root: Any
    response: Floats


def _target(block: Block, places: Ints, own: int) -> tuple[_Target, Floats]:
    """The first `own` shape parameters are this target's. Also the curvature that it leaves for
    the others."""
    mine, shared = slice(own), slice(own, None)
    response = np.vstack([block.response[:, block.free].T, np.eye(own, block.slope.size)])
    covariance, _ = shape_param_covariance(block.curvature[mine, mine])
    follows = -covariance @ block.curvature[mine, shared]
    root = block.root()
    if own:
        at_fixed_shape = np.pad(root, ((0, own), (0, 0)))
        root = np.hstack([at_fixed_shape, response[:, mine] @ root_of(covariance)])
    left = block.curvature[shared, shared] + block.curvature[shared, mine] @ follows
    return _Target(places, root, response[:, shared] + response[:, mine] @ follows), left


@dataclass(frozen=True, eq=False)
class Covariance:
    """`shared` is a root of that of the shared shape parameters. Their own entries are the last of
    the `targets`."""

    optimum: Optimum
    targets: list[_Target]
    shared: Floats
    # The shape parameters that each target has to itself.
    own: int

    @property
    def _shape_params(self) -> Floats:
        model = self.optimum.model
        return self.optimum.problem.shape_params_of(model.kernel, model.marks)

    @cached_property
    def places(self) -> Ints:
        """The entries that may move. A deviation has a value for each."""
        return np.concatenate([target.places for target in self.targets])

    @cached_property
    def _loadings(self) -> Floats:
        return np.vstack([target.response for target in self.targets]) @ self.shared

    @property
    def variances(self) -> Floats:
        own = np.concatenate([(target.root**2).sum(axis=1) for target in self.targets])
        return own + (self._loadings**2).sum(axis=1)

    def deviation(self, rng: np.random.Generator) -> Floats:
        shift = self._loadings @ rng.standard_normal(len(self.shared))
        own = [root @ rng.standard_normal(root.shape[1]) for _, root, _ in self.targets]
        return shift + np.concatenate(own)

    def times(self, gradients: Floats) -> Floats:
        """The deviation that each row calls for."""
        cuts = np.cumsum([target.places.size for target in self.targets])[:-1]
        parts = zip(np.split(gradients, cuts, axis=1), self.targets, strict=True)
        own = np.hstack([part @ root @ root.T for part, (_, root, _) in parts])
        return own + gradients @ self._loadings @ self._loadings.T

    def gradient(self, other: Optimum) -> Floats:
        """Of the log-likelihood of other events or at another point, at the `places`."""
        theta, own = other.theta, self.own
        flat = np.zeros(theta.size + self._shape_params.size)
        by_row = flat[: theta.size].reshape(theta.shape)
        for rows, local in other.first_order():
            by_row[rows] = local.gradient
            flat[theta.size + own * rows.start : theta.size + own * rows.stop] = local.slope[
                :, :own
            ].ravel()
            flat[self.targets[-1].places] += local.slope[:, own:].sum(axis=0)
        return flat[self.places]

    def point(self, deviation: Floats) -> tuple[Floats, Floats]:
        """Theta and the shape parameters. What would pass a bound stops there."""
        optimum, theta = self.optimum, self.optimum.theta
        flat = np.append(theta, self._shape_params)
        flat[self.places] += deviation
        drawn = flat[: theta.size].reshape(theta.shape)
        kernel, problem = optimum.model.kernel, optimum.problem
        shape_params = flat[theta.size :]
        own = problem.own_shape_params(shape_params)
        np.clip(own, *problem.range_around(kernel, self._shape_params), out=own)
        if not optimum.model.process.linear:
            return drawn, shape_params
        # An entry that the data hardly bears on still cannot account for more events than came.
        source = problem.source
        costs = np.maximum(optimum.layout.row(source.costs, source.counts), 1e-300)
        return np.clip(drawn, 0.0, 2 * theta + (source.counts[:, None] + 3) / costs), shape_params

    def _matrix(self) -> Floats:
        size = self.optimum.theta.size + self._shape_params.size
        if size > _MAX_PARAMETERS:
            raise InputError(
                f"A covariance takes at most {_MAX_PARAMETERS:,} parameters, not {size:,}. "
                "Use fit.standard_errors or fit.sample."
            )
        matrix, loadings = np.zeros((size, size)), np.zeros((size, len(self.shared)))
        for places, root, response in self.targets:
            matrix[np.ix_(places, places)] = sparse.coo_array(root @ root.T).toarray()
            loadings[places] = response @ self.shared
        matrix += loadings @ loadings.T
        if (partners := self.optimum.partners) is not None:
            image = np.arange(size)
            own = mirror_places(partners, self.optimum.problem.schedule, self.optimum.layout)
            image[: own.size] = own.ravel()
            matrix = (matrix + matrix[image] + (matrix + matrix[image])[:, image]) / 4
        return matrix

    def to_frame(self) -> pd.DataFrame:
        model, problem = self.optimum.model, self.optimum.problem
        marks = [1 / problem.weigher.unit] * problem.n_mark_params if problem.weigher else []
        slopes = np.append(model.kernel.values(), marks)
        return covariance_frame(self._matrix(), model, slopes)


def covariance_frame(matrix: Floats, model: Hawkes, slopes: Floats) -> pd.DataFrame:
    """From that of theta and the shape parameters, to that of the parameters as users know them.
    `slopes` are theirs in the shape parameters."""
    layout, schedule, labels = model.process.layout, model.process.schedule, [*model.labels, ""]
    parts, weights = schedule.reported()
    names = ["baseline", *(f"baseline {part}" for part in parts)]
    terms = [f"branching {p + 1}" for p in range(layout.n_terms)]
    own: list[tuple[str, Any]] = [(name, "") for name in names]
    own += [(t if len(terms) > 1 else "branching", j) for t in terms for j in model.labels]
    rows = [(name, i, j) for i in model.labels for name, j in own]
    shapes = zip(*shape_param_labels(model), strict=True)
    rows += [(name, labels[i], labels[j]) for name, i, j in shapes]
    row = sparse.block_diag(
        [np.vstack([schedule.usual(), weights]), sparse.eye(layout.places.size)]
    )
    jacobian = sparse.block_diag([*[row] * model.n_types, sparse.diags(slopes)], "csr")[: len(rows)]
    index = pd.MultiIndex.from_arrays(
        np.array(rows, object).T, names=["parameter", "target", "source"]
    )
    return pd.DataFrame(jacobian @ (jacobian @ matrix).T, index, index)


def covariance_at(optimum: Optimum, own: int) -> Covariance:
    """Each target has `own` shape parameters to itself."""
    theta, model = optimum.theta, optimum.model
    n_shape = optimum.problem.shape_params_of(model.kernel, model.marks).size

    def of_target(i: int, _: Any, row: Row) -> tuple[_Target, Floats]:
        free = row.movable & ((row.theta > 0) | (not model.process.linear))
        places = np.append(
            i * theta.shape[1] + np.flatnonzero(free), theta.size + i * own + np.arange(own)
        )
        return _target(block_of(row, free, model.process.linear), places, own)

    targets, curvatures = map(list, zip(*optimum.each(of_target), strict=True))
    # Shape parameters that are shared come last, whether or not each target has its own.
    shared = theta.size + n_shape - optimum.learn.size + np.flatnonzero(optimum.learn)[own:]
    targets.append(_Target(shared, np.empty((shared.size, 0)), np.eye(shared.size)))
    covariance, _ = shape_param_covariance(np.sum(curvatures, axis=0))
    # A symmetric model is the mean of a deviation and its image, which has half the variance.
    spread = 1.0 if optimum.partners is None else np.sqrt(2)
    targets = [target._replace(root=spread * target.root) for target in targets]
    return Covariance(optimum, targets, spread * root_of(covariance), own)

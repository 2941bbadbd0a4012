"""The parts of one model, together: what the layers below `Hawkes` work on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hawkeskit.arrays import Floats, checked
from hawkeskit.errors import InputError
from hawkeskit.parts.custom import Kernel, PairKernels
from hawkeskit.parts.excitation import Dense
from hawkeskit.parts.kernels import Exponential
from hawkeskit.parts.links import FunctionLink, Linear, Link, LinkLike, as_link
from hawkeskit.parts.lowrank import LowRank


@dataclass(frozen=True, eq=False)
class Process:
    baseline: Floats
    excitation: Dense | LowRank
    kernel: Any
    link: Link

    @property
    def linear(self) -> bool:
        return isinstance(self.link, Linear)

    @property
    def exponential(self) -> bool:
        return isinstance(self.kernel, Exponential)

    @property
    def decay(self) -> float:
        if not self.exponential:
            raise InputError(
                "A model whose kernels are functions can be simulated and gives its intensity, "
                "but this needs hk.Exponential."
            )
        return float(self.kernel.decay)

    @property
    def named_link(self) -> Link:
        if isinstance(self.link, FunctionLink):
            raise InputError(
                "A model whose link is a function can be simulated and gives its intensity, "
                "but this needs a named link, such as 'softplus'."
            )
        return self.link

    @cached_property
    def pairs(self) -> PairKernels:
        """The excitation as a sum over past events, for what has no recursion."""
        return PairKernels(self.kernel, self.excitation.matrix)

    @cached_property
    def offspring(self) -> Dense | LowRank:
        """The branching that decides stability: the positive part of each pair's integral."""
        if self.exponential and self.linear:
            return self.excitation
        matrix = self.excitation.matrix if self.exponential else self.pairs.positive_branching
        return Dense("branching", np.maximum(matrix, 0.0), self.baseline.size)

    @cached_property
    def spectral_radius(self) -> float:
        return self.offspring.spectral_radius()

    @property
    def surely_stable(self) -> bool:
        return self.spectral_radius == 0 or self.spectral_radius * self.link.growth < 1

    def theta(self) -> Floats:
        """As the dense engines take it: a row for each target, with its baseline first."""
        return np.ascontiguousarray(np.column_stack([self.baseline, self.excitation.matrix]))


def build_process(
    baseline: ArrayLike,
    branching: ArrayLike | None,
    jump: ArrayLike | None,
    factors: tuple[ArrayLike | None, ArrayLike | None, ArrayLike | None],
    kernel: Any,
    link: LinkLike,
) -> Process:
    """Check the arguments of `Hawkes`."""
    settled, (u, v, diagonal) = as_link(link).settled(None), factors
    signed = not isinstance(settled, Linear)
    rates = checked("baseline", baseline, signed=signed)
    if rates.ndim != 1 or not rates.size:
        raise InputError(f"baseline has shape {rates.shape}. Give one rate for each type.")
    custom = isinstance(kernel, Kernel | list | tuple)
    if not custom and (not isinstance(kernel, Exponential) or kernel.decay is None):
        raise InputError(f"kernel is {kernel!r}. Give one with a decay, as Exponential(2.0).")
    if (custom or signed) and u is not None:
        raise InputError("Low-rank factors take only the linear link and an exponential kernel.")
    if custom and jump is not None:
        raise InputError("jump belongs to an exponential kernel. Give branching.")
    if custom and branching is None:
        branching = np.ones((rates.size, rates.size))
    forms = sum(form is not None for form in (branching, jump, u))
    if forms != 1 or (u is None and (v is not None or diagonal is not None)):
        raise InputError("Give exactly one of branching, jump, and the factors u and v.")
    if u is not None:
        return Process(rates, LowRank(u, v, diagonal, rates.size), kernel, settled)
    name = "branching" if jump is None else "jump"
    dense = Dense(name, branching if jump is None else jump, rates.size)
    if not signed and (negative := np.argwhere(dense.matrix < 0)).size:
        raise InputError(
            f"{name}{negative[0].tolist()} is {dense.matrix[tuple(negative[0])]:g}, and the linear "
            'link needs it to be 0 or more. For inhibition give link="relu".'
        )
    if jump is not None:
        dense = Dense(name, dense.matrix / kernel.decay, rates.size)
    process = Process(rates, dense, kernel, settled)
    if custom:
        _ = process.pairs  # checks the kernels now
    return process

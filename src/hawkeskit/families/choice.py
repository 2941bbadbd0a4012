"""The one place where a model's parts decide its family."""

from hawkeskit.families.family import Family
from hawkeskit.families.gained.family import Gained
from hawkeskit.families.linear.family import DenseLinear
from hawkeskit.families.linked.family import Linked
from hawkeskit.families.lowrank.family import LowRankLinear
from hawkeskit.families.lowrank.objective import Structure
from hawkeskit.parts.links import Link
from hawkeskit.parts.process import Process


def family_for(
    link: Link, structure: Structure | None, seed: int = 0, tolerance: float | None = None
) -> Family:
    if structure is not None:
        return LowRankLinear(link, structure, seed, tolerance)
    return Linked(link) if link.signed else DenseLinear(link)


def family_of(process: Process) -> Family:
    structure = None
    if process.low_rank:
        diagonal = any(term.diagonal.any() for term in process.terms)
        structure = Structure(process.terms[0].u.shape[1], False, diagonal)
    plain = family_for(process.named_link, structure)
    return Gained(plain.link, plain) if process.gain else plain

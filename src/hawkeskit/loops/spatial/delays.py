"""Any kernel in time as a table of cubics, so that a pair of events costs the same under all."""

from typing import NamedTuple

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.bits import BITS_OF_ONE, FRACTION_BITS, bits_of, from_bits
from hawkeskit.loops.compiling.jit import inline
from hawkeskit.loops.compiling.vectors import Vector, load

# An octave has 2^this pieces, over each of which a cubic errs by about 1e-8.
PIECE_BITS = 5
_REST = FRACTION_BITS - PIECE_BITS


class DelayTable(NamedTuple):
    """Pieces are even within each octave of the delay plus `shift`, a power of 2. The last piece
    holds for all longer delays. `cubics` has shape (pieces, 4, columns), padded to whole vectors.

    Of the `used` columns, the first are the `terms`; then their derivatives in each of `n_shape`
    parameters; and then those in each pair of these, in the order of an upper triangle.
    """

    shift: float
    cubics: Floats
    terms: int
    n_shape: int
    used: int


@inline
def piece_of(shift: float, pieces: int, delay: float) -> int:
    return min((bits_of(delay + shift) - bits_of(shift)) >> _REST, pieces - 1)


@inline
def columns_at(table: DelayTable, delay: float, first: int) -> Vector:
    """A vector of the columns from this one on."""
    pieces, _, width = table.cubics.shape
    at = piece_of(table.shift, pieces, delay) * 4 * width + first
    rest = bits_of(delay + table.shift) & ((1 << _REST) - 1)
    x = from_bits((rest << PIECE_BITS) | BITS_OF_ONE) - 1.0
    low = load(table.cubics, at) + load(table.cubics, at + width) * x
    high = load(table.cubics, at + 2 * width) + load(table.cubics, at + 3 * width) * x
    return low + high * (x * x)

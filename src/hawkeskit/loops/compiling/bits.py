"""A number's bits, and the logarithm that they give."""

from typing import Any

import numba
from numba.extending import intrinsic

from hawkeskit.loops.compiling.jit import exact_inline, inline

FRACTION_BITS = 52
BITS_OF_ONE = 1023 << FRACTION_BITS
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD
_BITS_OF_2_52 = (1023 + 52) << FRACTION_BITS


def _recast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


@intrinsic  # type: ignore[untyped-decorator]
def bits_of(context: Any, number: Any) -> Any:
    return numba.int64(numba.float64), _recast


@intrinsic  # type: ignore[untyped-decorator]
def from_bits(context: Any, bits: Any) -> Any:
    return numba.float64(numba.int64), _recast


@exact_inline
def log_of(x: float) -> float:
    """For finite x above 0, to rounding. Unlike libm's, it vectorises."""
    shifted = bits_of(x) + (BITS_OF_ONE - _BITS_OF_ROOT_HALF)
    # A whole number put in the last bits of 2^52 needs no conversion, which vectors may lack.
    power = from_bits(_BITS_OF_2_52 | (shifted >> FRACTION_BITS)) - (2.0**52 + 1023)
    near_one = from_bits((shifted & ((1 << FRACTION_BITS) - 1)) + _BITS_OF_ROOT_HALF)
    z = (near_one - 1) / (near_one + 1)
    z2 = z * z
    z4 = z2 * z2
    low = (2 + z2 * (2 / 3)) + z4 * (2 / 5 + z2 * (2 / 7))
    high = (2 / 9 + z2 * (2 / 11)) + z4 * ((2 / 13 + z2 * (2 / 15)) + z4 * (2 / 17))
    return z * (low + z4 * z4 * high) + power * 0.6931471805599453


@inline
def rough_log2(x: float) -> float:
    """Within 0.09."""
    return (bits_of(x) - BITS_OF_ONE) * 2.0**-FRACTION_BITS


@inline
def rough_exp2(x: float) -> float:
    """Within 7%, from 1e-300 to 1e150."""
    return from_bits(int(min(max(x, -996.0), 498.0) * 2.0**FRACTION_BITS) + BITS_OF_ONE)

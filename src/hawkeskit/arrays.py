"""Array types, and the checks that turn users' numbers into arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hawkeskit.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]
Array = NDArray[Any]
Index = int | np.integer[Any]


def sum_by(owners: Ints, amounts: Floats, count: int = 0) -> Floats:
    """The total of each owner's amounts."""
    return np.bincount(owners, amounts, count).astype(np.float64, copy=False)


def frozen(array: Array) -> Array:
    """The array, contiguous and read-only. Nothing else may hold a reference to it."""
    array = np.ascontiguousarray(array)
    array.flags.writeable = False
    return array


def checked(name: str, values: ArrayLike | None, *, signed: bool = False) -> Floats:
    """A read-only copy of finite numbers, with at least one dimension."""
    try:
        array = np.array(values, dtype=np.float64, ndmin=1, order="C")
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{name} must be numbers, in rows of equal length.") from None
    bad = ~np.isfinite(array) if signed else ~(np.isfinite(array) & (array >= 0))
    if bad.any():
        where = np.argwhere(bad)[0]
        place = str(where.tolist()) if array.size > 1 else ""
        rule = "finite" if signed else "finite and not negative"
        raise InputError(f"{name}{place} is {array[tuple(where)]:g}. It must be {rule}.")
    return frozen(array)


def positive(name: str, value: Any) -> float:
    """One finite number above zero."""
    try:
        number = float(value)
    except TypeError, ValueError, OverflowError:
        number = np.nan
    if isinstance(value, bool) or not 0 < number < np.inf:
        raise InputError(f"{name} is {value!r}. It must be a finite number above 0.")
    return number


def chance(name: str, value: Any) -> float:
    """One number strictly between 0 and 1."""
    if not isinstance(value, float | np.floating) or not 0 < value < 1:
        raise InputError(f"{name} is {value!r}. It must lie between 0 and 1.")
    return float(value)


def whole(name: str, value: Any, least: int = 1) -> int:
    """One integer, no smaller than `least`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} is {value!r}. It must be a whole number, {least} or more.")
    return int(value)


def elementwise(function: Callable[[Any], Any]) -> Callable[[Floats], Floats]:
    """A user's function of a number as a function of an array, whichever it was written for."""
    if not callable(function):
        raise InputError(f"{function!r} is not a function.")
    try:
        with np.errstate(all="ignore"):
            takes_arrays = np.shape(function(np.array([0.25, 0.5]))) == (2,)
    except TypeError, ValueError:
        takes_arrays = False
    each = function if takes_arrays else np.vectorize(function, otypes=[np.float64])
    return lambda values: np.asarray(each(values), dtype=np.float64)


def grown(column: Array, used: int, room: int) -> Array:
    """A longer array that begins with the part in use."""
    longer = np.empty(room, column.dtype)
    longer[:used] = column[:used]
    return longer


def stable_order(types: Ints, n_types: int) -> Ints:
    # NumPy's stable sort is a radix sort on 16 bits.
    return np.argsort(types.astype(np.uint16) if n_types < 2**16 else types, kind="stable")

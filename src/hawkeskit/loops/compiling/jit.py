"""How hot loops are compiled, and the arithmetic that they share."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, overload

from hawkeskit.loops.compiling.cache import cache_for
from hawkeskit.loops.compiling.linking import Helper, Loop, LoopCompiler
from hawkeskit.loops.compiling.vectors import Vector, if_less, power_of_two, size_of

# Below this a state is flushed to zero: subnormal numbers are slow.
TINY = 1e-290
# After this many e-foldings an event's trace is below TINY.
HORIZON = 667.0

# Sums may be reordered, which vectorises them. Infinity and NaN keep their meaning.
_SUMS = {"reassoc", "contract", "nsz"}
_ALWAYS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_OPTIONS = {"nopython": True, "fastmath": _SUMS, "forceinline": False, "_nrt": True, **_ALWAYS}
_HELPER = _OPTIONS | {"no_cpython_wrapper": True}


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """A loop that Python calls: compiled once, cached on disk, and run without the GIL."""
    loop = Loop(function, targetoptions=_OPTIONS, pipeline_class=LoopCompiler)
    loop._cache = cache_for(function)
    return loop


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only compiled code calls."""
    return Helper(function, targetoptions=_HELPER)


def borrowing[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that is called often, and so counts no references. It cannot allocate arrays."""
    return Helper(function, targetoptions=_HELPER | {"_nrt": False})


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A small helper that dissolves into the loop around it. It cannot allocate arrays."""
    return Helper(function, targetoptions=_HELPER | {"forceinline": True, "_nrt": False})


def by_class(cases: dict[type, Callable[..., Any]], allocates: bool = False) -> Callable[..., Any]:
    """A method for compiled code: the case for the class of its first argument, a named tuple."""

    def method(subject: Any, *arguments: Any) -> Any:
        return cases[type(subject)](subject, *arguments)

    def choose(subject, *arguments):  # type: ignore[no-untyped-def]
        case = cases[subject.instance_class]
        return lambda subject, *arguments: case(subject, *arguments)

    overload(method, jit_options={"forceinline": True, "_nrt": allocates, **_ALWAYS})(choose)
    return method


def exact_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """As `inline`, for arithmetic whose order matters."""
    options = {"forceinline": True, "_nrt": False, "fastmath": {"contract"}}
    return Helper(function, targetoptions=_HELPER | options)


@exact_inline
def fade(x: Vector) -> Vector:
    """exp(-x) for x >= 0, to rounding, and 0 past the horizon. Unlike libm's, it vectorises."""
    y = 0.0 - least(x, HORIZON)
    shifted = y * 1.4426950408889634 + 6755399441055744.0
    k = shifted - 6755399441055744.0
    r = (y - k * 0.6931471803691238) - k * 1.9082149292705877e-10
    r2 = r * r
    r4 = r2 * r2
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600)
    series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))
    return if_less(x, HORIZON, series * power_of_two(shifted), 0.0)


@exact_inline
def log_one_plus(x: Vector) -> Vector:
    """For x in [0, 1], to rounding, by the series of 2 atanh(x / (2 + x))."""
    z = x / (x + 2.0)
    square = z * z
    fourth = square * square
    even = z * 0.0
    odd = z * 0.0
    for k in range(8, -1, -1):
        even, odd = even * fourth + 2 / (4 * k + 1), odd * fourth + 2 / (4 * k + 3)
    return z * (even + square * odd)


@inline
def least(a: Vector, b: Vector) -> Vector:
    return if_less(a, b, a, b)


@inline
def greatest(a: Vector, b: Vector) -> Vector:
    return if_less(a, b, b, a)


@inline
def flushed(x: Vector) -> Vector:
    return if_less(size_of(x), TINY, 0.0, x)


@inline
def add_log(total: float, product: float, x: float) -> tuple[float, float]:
    """Add log(x) to `total + log(product)`. A logarithm is taken only when the product is full."""
    grown = product * x
    if 1e-200 < grown < 1e200:
        return total, grown
    return total + np.log(product) + np.log(x), 1.0


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(context: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line at a flat offset ahead of its use. Any offset is safe."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        entry = builder.gep(data, [arguments[1]])
        word = context.get_value_type(numba.int32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        call = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(call, [builder.bitcast(entry, cgutils.voidptr_t), word(0), word(3), word(1)])

    return numba.void(array, numba.intp), build


@intrinsic  # type: ignore[untyped-decorator]
def read_only(context: Any, array: Any) -> Any:
    """The same array, with the type of a frozen one, so that no loop is compiled for both."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return impl_ret_borrowed(context, builder, signature.return_type, arguments[0])

    return array.copy(readonly=True)(array), build

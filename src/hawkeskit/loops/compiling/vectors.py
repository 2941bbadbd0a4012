"""A SIMD vector as a Numba type.

A state has tens of entries. Loops that short cost more in set-up than in work when the compiler
vectorises them, so the recursion is written on whole vectors, over arrays padded to fit.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from hawkeskit.arrays import Floats

# Arrays are padded alike on every machine, since they travel between machines.
PADDING = 8
# A vector suits the processor that Numba compiles for, which need not be this one.
_FEATURES = numba.config.CPU_FEATURES
WIDTH = 8 if "+avx512f" in (get_host_cpu_features() if _FEATURES is None else _FEATURES) else 4

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_WORD = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="vector")


_vector, _float = _VectorType(), numba.float64
Vector = Any


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _DOUBLES)


def aligned(*shape: int) -> Floats:
    """Zeros that start on a cache line."""
    size = 1
    for length in shape:
        size *= length
    flat = np.zeros(size + 8)
    skip = -flat.ctypes.data % 64 // 8
    return flat[skip : skip + size].reshape(shape)


def padded(count: int) -> int:
    """The least length that holds this many entries, and whole vectors of any width."""
    return (count + PADDING - 1) // PADDING * PADDING


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _DOUBLES:
        return value
    first = builder.insert_element(_DOUBLES(ir.Undefined), value, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_WORD, WIDTH)(None))


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    pairs = (_vector, _vector), (_vector, _float), (_float, _vector)
    cases = {"cases": [_vector(*pair) for pair in pairs]}
    infer_global(operation)(type(instruction, (ConcreteTemplate,), cases))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        both = (_spread(builder, argument) for argument in arguments)
        return getattr(builder, instruction)(*both, flags=("contract",))

    for pair in pairs:
        lower_builtin(operation, *pair)(build)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(cgutils.gep(builder, array.data, arguments[1]), kind.as_pointer())


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = context.get_value_type(signature.return_type)
    return builder.load(_address(context, builder, signature, arguments, kind), align=8)


@intrinsic  # type: ignore[untyped-decorator]
def load(context: Any, array: Any, offset: Any) -> Any:
    """The vector at a flat offset of a contiguous float64 array."""
    return _vector(array, numba.intp), _load


@intrinsic  # type: ignore[untyped-decorator]
def load_like(context: Any, array: Any, offset: Any, like: Any) -> Any:
    """A vector or one number, as `like` is. `store` and `add_to` also take either."""
    return like(array, numba.intp, like), _load


@intrinsic  # type: ignore[untyped-decorator]
def store(context: Any, array: Any, offset: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = _address(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], place, align=8)

    return numba.void(array, numba.intp, value if value == _vector else _float), build


@intrinsic  # type: ignore[untyped-decorator]
def add_to(context: Any, array: Any, offset: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = _address(context, builder, signature, arguments, arguments[2].type)
        both = builder.fadd(builder.load(place, align=8), arguments[2], flags=("contract",))
        builder.store(both, place, align=8)

    return numba.void(array, numba.intp, value if value == _vector else _float), build


@intrinsic  # type: ignore[untyped-decorator]
def filled(context: Any, value: Any) -> Any:
    """One number in every entry."""
    return _vector(_float), lambda _, builder, __, arguments: _spread(builder, arguments[0])


@intrinsic  # type: ignore[untyped-decorator]
def total(context: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shape = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _DOUBLES])
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f64"
        call = cgutils.get_or_insert_function(builder.module, shape, name)
        return builder.call(call, [ir.DoubleType()(-0.0), arguments[0]], fastmath=("reassoc",))

    return _float(_vector), build


def _chooser(comparison: str) -> Any:
    def choose(context: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        kinds = [kind if kind == _vector else _float for kind in (left, right, then, otherwise)]

        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            values = [_spread(builder, value) for value in values] if _vector in kinds else values
            return builder.select(builder.fcmp_ordered(comparison, *values[:2]), *values[2:])

        return (_vector if _vector in kinds else _float)(*kinds), build

    return intrinsic(choose)


# `then if left < right else otherwise`, and the same for ==, on numbers or entry by entry.
if_less, if_equal = _chooser("<"), _chooser("==")


@intrinsic  # type: ignore[untyped-decorator]
def power_of_two(context: Any, shifted: Any) -> Any:
    """2^k from k + 1.5 * 2^52, whose low bits hold k."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = shifted == _vector
        integer = ir.VectorType(ir.IntType(64), WIDTH) if wide else ir.IntType(64)
        bits = builder.add(builder.bitcast(arguments[0], integer), integer(1023))
        return builder.bitcast(builder.shl(bits, integer(52)), arguments[0].type)

    return shifted(shifted), build


@intrinsic  # type: ignore[untyped-decorator]
def size_of(context: Any, value: Any) -> Any:
    """The absolute value of a number, or of each entry."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shape = ir.FunctionType(arguments[0].type, [arguments[0].type])
        name = f"llvm.fabs.v{WIDTH}f64" if value == _vector else "llvm.fabs.f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)

    return value(value), build

"""`stride`: a range for loops of a few turns.

The compiler unrolls a `range` and divides to count its turns, which for a short loop costs more
than the work, and multiplies the time to compile. It cannot see through a stride's steps.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.core.types.common import SimpleIteratorType
from numba.core.types.misc import EphemeralPointer
from numba.extending import intrinsic, lower_builtin, models, register_model


class _StrideType(SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("stride", numba.intp)


@register_model(_StrideType)
class _StrideModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        fields = [("at", EphemeralPointer(numba.intp)), ("stop", numba.intp), ("step", numba.intp)]
        super().__init__(manager, kind, fields)


@intrinsic  # type: ignore[untyped-decorator]
def stride(context: Any, low: Any, high: Any, step: Any) -> Any:
    """As `range`, for a start that is not negative and a step that is positive."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        state = context.make_helper(builder, signature.return_type)
        state.at = cgutils.alloca_once_value(builder, arguments[0])
        state.stop, state.step = arguments[1:]
        return state._getvalue()

    return _StrideType()(numba.intp, numba.intp, numba.intp), build


@lower_builtin("iternext", _StrideType)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _next(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    state = context.make_helper(builder, signature.args[0], arguments[0])
    at = builder.load(state.at)
    result.set_valid(more := builder.icmp_signed("<", at, state.stop))
    with builder.if_then(more):
        builder.assume(builder.icmp_signed(">=", at, at.type(0)))
        result.yield_(at)
        shape, following = ir.FunctionType(at.type, [at.type]), builder.add(at, state.step)
        builder.store(builder.asm(shape, "", "=r,0", [following], side_effect=False), state.at)

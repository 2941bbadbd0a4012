"""Each compiled loop keeps the helpers that were linked into it to itself.

Numba exports every copy of a helper under one name, and the first to be loaded serves all. Copies
are optimised apart and order their sums differently, so the last digits of a result would depend on
what had run before, and on whether it came from the cache.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _finalize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr" and "hawkeskit" in function.name:
                function.linkage = "internal"
        super()._finalize_final_module()


class PrivateHelpers(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)

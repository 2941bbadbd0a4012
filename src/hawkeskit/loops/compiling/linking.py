"""Numba's compiler, arranged so that each piece of code is optimised and made machine code once.

Numba does both for every helper, and again within each caller, which for nested loops takes most of
a first run. Here a helper stays as LLVM code until a loop that Python calls takes it in, and one
such loop calls another by its symbol.

A loop keeps its copies of helpers to itself. They are optimised apart and order their sums
differently, so if the first to be loaded served all, last digits would depend on what ran before.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
from numba.core.bytecode import ByteCode, FunctionIdentity
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.types.misc import unliteral

from hawkeskit.loops.compiling.cache import sources_stamp


class _NoSymbols:
    """Stands for the engine, in which a helper has nothing."""

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def add_linking_library(self, library: Any) -> None:
        if hasattr(library, "load_again"):
            self._reload_init.add(library.load_again)
        else:
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        """Just enough for the counting of references to be pruned."""
        module.data_layout = self._codegen._data_layout
        builder = self._codegen._pass_builder()
        passes = llvm.create_new_function_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        for function in module.functions:
            if not function.is_declaration:
                passes.run(function, builder)


class _HelperLibrary(_Library):
    codegen = _NoSymbols()

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _LoopLibrary(_Library):
    def _finalize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"
        super()._finalize_final_module()

    def _get_module_for_linking(self) -> Any:
        """What the cache keeps beside the machine code. Only the names are ever read."""
        symbols = *self._final_module.functions, *self._final_module.global_variables
        shared = (s for s in symbols if s.linkage.name in ("external", "common"))
        lines = (
            f'@"{symbol.name}" = global i8 0' for symbol in shared if not symbol.is_declaration
        )
        return llvm.parse_assembly("\n".join(lines))


@contextmanager
def _making(codegen: Any, library_class: type) -> Iterator[None]:
    """Only under Numba's lock, so that it reaches nobody else's code."""
    usual, codegen._library_class = codegen._library_class, library_class
    try:
        yield
    finally:
        codegen._library_class = usual


class LoopCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        state, codegen = self.state, self.state.targetctx.codegen()
        state.library = _LoopLibrary(codegen, function.__qualname__)
        state.library.enable_object_caching()
        state.func_id = FunctionIdentity.from_function(function)
        # Its symbol must be the same in every process, for callers that come from the cache.
        state.func_id.unique_id = int(sources_stamp(Path(function.__code__.co_filename)), 16)
        state.bc, state.lifted, state.lifted_from = ByteCode(state.func_id), (), None
        with _making(codegen, _HelperLibrary):
            return self._compile_bytecode()


def _load(module: str, name: str, arguments: tuple[Any, ...]) -> None:
    getattr(import_module(module), name).compile(arguments)


class Helper(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """One version serves every constant, where Numba would compile one for each."""
        return super().get_call_template(tuple(map(unliteral, arguments)), keywords)


class Loop(Helper):
    def compile(self, signature: Any) -> Any:
        with (
            global_compiler_lock,
            self._cache.claim(signature, self.targetctx),
            _making(self.targetctx.codegen(), JITCodeLibrary),  # for what comes from the cache
        ):
            return super().compile(signature)

    def add_overload(self, compiled: Any) -> None:
        function: Callable[..., Any] = self.py_func
        signature = compiled.signature.args
        compiled.library.load_again = partial(
            _load, function.__module__, function.__name__, signature
        )
        super().add_overload(compiled)

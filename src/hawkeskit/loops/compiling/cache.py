"""Compiled code on disk, which is used only if it is whole and made from today's sources.

Numba's own index looks at one function's file, though the code inlines helpers and constants from
others, and it raises where a cache should only miss.
"""

import hashlib
import pickle
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
lazy from filelock import FileLock

from hawkeskit.files import atomic_write
from hawkeskit.loops.compiling.vectors import WIDTH

_PACKAGE = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from hawkeskit([\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_CHECKSUM_BYTES = 32
_PATIENCE_SECONDS = 30


@cache
def _read(path: Path) -> tuple[bytes, list[Path]]:
    """A source's checksum, and the package's files that it imports."""
    text = path.read_bytes()
    modules = []
    for module, names in _IMPORT.findall(text):
        place = _PACKAGE.joinpath(*module.decode().split("."))
        modules += [place, *(place / name for name in re.findall(r"\w+", names.decode()))]
    files = (module.with_suffix(".py") for module in modules)
    return hashlib.sha256(text).digest(), [file for file in files if file.is_file()]


@cache
def sources_stamp(path: Path) -> str:
    """Changes with this file, and with any that it imports, however indirectly."""
    found = [path]
    for file in found:
        found += [other for other in dict.fromkeys(_read(file)[1]) if other not in found]
    return hashlib.sha256(b"".join(_read(file)[0] for file in found)).hexdigest()[:16]


class _Files:
    """A file for each signature and target, so that no index can fall out of step with them."""

    def __init__(self, folder: Path, name: str, source: Path) -> None:
        self._folder = folder
        self._name = name
        self._source = source

    def path(self, key: Any) -> Path:
        variant = hashlib.sha256(repr((key, numba.__version__, WIDTH)).encode()).hexdigest()[:16]
        return self._folder / f"{self._name}.{sources_stamp(self._source)}.{variant}.nbc"

    def load(self, key: Any) -> Any:
        try:
            saved = self.path(key).read_bytes()
        except OSError:
            return None
        checksum, code = saved[:_CHECKSUM_BYTES], saved[_CHECKSUM_BYTES:]
        return pickle.loads(code) if hashlib.sha256(code).digest() == checksum else None

    def save(self, key: Any, compiled: Any) -> None:
        code = dumps(compiled)
        for path in self._folder.glob(f"{self._name}.*"):
            if sources_stamp(self._source) not in path.name:
                path.unlink(missing_ok=True)
        with atomic_write(self.path(key)) as file:
            file.write(hashlib.sha256(code).digest() + code)


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source = Path(function.__code__.co_filename)
        # Numba's name holds the line number, so an edit would leave the old files behind.
        name = re.sub(r"-\d+(?=\.py)", "", self._impl.filename_base)
        self._cache_file = _Files(Path(self.cache_path), name, source)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all that compiling needs, which takes longer than most fits.
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def claim(self, signature: Any, context: Any) -> AbstractContextManager[Any]:
        """Waits for any other process that is compiling this, and makes the next wait in turn."""
        path = self._cache_file.path(self._index_key(signature, context.codegen()))
        held = ExitStack()
        if not path.exists():
            with suppress(OSError):  # at worst both compile it
                held.enter_context(FileLock(path.with_suffix(".lock"), _PATIENCE_SECONDS))
        return held

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk only costs the next run its time
            super().save_overload(signature, compiled)


class _NoCache(NullCache):  # type: ignore[misc]
    def claim(self, signature: Any, context: Any) -> AbstractContextManager[Any]:
        return nullcontext()


def cache_for(function: Callable[..., Any]) -> Any:
    """Where no folder can be written to, one that keeps nothing."""
    try:
        return _Cache(function)
    except RuntimeError:
        return _NoCache()

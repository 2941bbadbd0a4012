"""While code is being compiled: a notice, a second process that compiles ahead, and Ctrl-C."""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import parent_process
from typing import Any
lazy import subprocess

from numba.core import event


def _compile_ahead() -> None:
    """On a spare core, until all is done or this process ends."""
    command = [sys.executable, "-P", "-m", "hawkeskit.rehearsal"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_NUM_THREADS": "1"}
    silent: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with suppress(OSError):  # it would only have saved time
        ahead = subprocess.Popen(command, env=environment, **silent)
        atexit.register(ahead.wait)
        atexit.register(ahead.kill)


class _FirstCompile(event.Listener):  # type: ignore[misc]
    seen = False

    def __init__(self, threads: int) -> None:
        self._threads = threads

    def on_start(self, compiling: Any) -> None:
        loop = compiling.data["dispatcher"]
        if _FirstCompile.seen or not loop.py_func.__module__.startswith("hawkeskit"):
            return
        _FirstCompile.seen = True
        print("hawkeskit: compiling what this machine has not yet run...", file=sys.stderr)
        # A pool's workers have no cores to spare, and a frozen program has no interpreter.
        free = self._threads > 1 and parent_process() is None and not hasattr(sys, "frozen")
        if free and loop.stats.cache_path is not None:
            _compile_ahead()

    def on_end(self, compiling: Any) -> None:
        pass


class _HeldInterrupt(event.Listener):  # type: ignore[misc]
    """Holds Ctrl-C back until the compiler's next step. Raised inside one of LLVM's callbacks, it
    would be printed and forgotten."""

    def __init__(self) -> None:
        self._owner = threading.current_thread()
        self._depth = 0
        self._holding = False
        self._pressed = False

    def _note(self, *_: Any) -> None:
        self._pressed = True

    def _raise_if_pressed(self) -> None:
        if self._pressed:
            self._pressed = False
            raise KeyboardInterrupt

    def on_start(self, locking: Any) -> None:
        if not threading.current_thread() is self._owner is threading.main_thread():
            return
        self._raise_if_pressed()
        self._depth += 1
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            self._holding = True
            signal.signal(signal.SIGINT, self._note)

    def on_end(self, locking: Any) -> None:
        if not threading.current_thread() is self._owner is threading.main_thread():
            return
        self._depth -= 1
        if not self._depth:
            self.let_go()

    def let_go(self) -> None:
        if self._holding:
            self._holding = False
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self._raise_if_pressed()


@contextmanager
def watching_the_compiler(threads: int) -> Iterator[None]:
    interrupt = _HeldInterrupt()
    try:
        with (
            event.install_listener("numba:compile", _FirstCompile(threads)),
            event.install_listener("numba:compiler_lock", interrupt),
        ):
            yield
    finally:
        interrupt.let_go()

"""Work with Polars in a forked process, such as a worker of `multiprocessing.Pool`.

A fork has Polars' thread pool but none of its threads, and would wait for them for ever. So it
hands that work to a fresh interpreter, which lives as long as the fork does.
"""

import io
import os
import pickle
import sys
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, cast
lazy import subprocess
lazy from multiprocessing import Pipe
lazy from multiprocessing.connection import Connection


class _Helper:
    """Started on first use."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: Any = None

    def _start(self) -> None:

        self._line, other = Pipe()
        code = f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as forks; "
        command = [sys.executable, "-c", f"{code}forks.serve({other.fileno()})"]
        self._process = subprocess.Popen(command, pass_fds=[other.fileno()])
        other.close()

    def call(self, function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        request = pickle.dumps((os.getcwd(), function, arguments, options))  # noqa: PTH109
        with self._lock:
            if self._process is None:
                self._start()
            try:
                self._line.send_bytes(request)
                result, error = self._line.recv()
            except BaseException:  # its late answer must not be taken for the next one
                self._process.kill()
                self._process = None
                raise
        if error is not None:
            raise error
        return result


_helper: _Helper | None = None


def _after_fork() -> None:
    global _helper
    _helper = _Helper() if "polars" in sys.modules else None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _portable(argument: Any) -> Any:
    if not isinstance(argument, io.IOBase):
        return argument
    content = argument.read()
    return io.StringIO(content) if isinstance(content, str) else io.BytesIO(content)


def fork_safe[Function: Callable[..., Any]](function: Function) -> Function:
    """For a function that uses Polars, and whose arguments and result can be pickled."""

    @wraps(function)
    def safe(*arguments: Any, **options: Any) -> Any:
        if _helper is None:
            return function(*arguments, **options)
        named = {name: _portable(value) for name, value in options.items()}
        return _helper.call(safe, tuple(map(_portable, arguments)), named)

    return cast(Function, safe)


def serve(descriptor: int) -> None:

    line: Any = Connection(descriptor)
    try:
        while True:
            request = line.recv_bytes()
            try:
                folder, function, arguments, options = pickle.loads(request)
                os.chdir(folder)
                answer: tuple[Any, Any] = function(*arguments, **options), None
            except Exception as error:
                answer = None, error
            line.send(answer)
    except EOFError, ConnectionError, KeyboardInterrupt:
        pass  # the fork has ended

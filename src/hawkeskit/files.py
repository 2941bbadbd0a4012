"""Writing a file whole or not at all."""

import errno
import os
import shutil
import signal
import stat
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

PathLike = str | os.PathLike[str]

_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_MOST_LINKS = 40


def descriptor_of(path: Path) -> int | None:
    """The open descriptor that a path such as /dev/stdout stands for."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def require_writable(path: PathLike) -> None:
    """A rename would replace even a file that its owner has made read-only."""
    target = Path(path).expanduser()
    code = 0
    if target.is_dir():
        code = errno.EISDIR
    elif not target.parent.is_dir():
        code = errno.ENOENT
    elif target.is_file() and descriptor_of(target) is None:
        # The superuser has access to everything, so the mode counts too.
        modes = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
        code = 0 if os.access(target, os.W_OK) and target.stat().st_mode & modes else errno.EACCES
    if code:
        raise OSError(code, os.strerror(code), str(path))


@contextmanager
def _removed_at_last(draft: Path) -> Iterator[None]:
    """Also if the process is told to end, which unwinds nothing."""

    def end(number: int, _: Any) -> None:
        draft.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _ENDINGS if main and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, end)
    try:
        yield
    finally:
        draft.unlink(missing_ok=True)
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once the block has ended without error."""
    require_writable(path)
    target = Path(path).expanduser()
    descriptor = descriptor_of(target)
    if descriptor is not None or (target.exists() and not target.is_file()):
        # A pipe, a device or what the shell has opened cannot be replaced.
        with target.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as to:
            yield to
        return
    target = target.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with _removed_at_last(draft):
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None

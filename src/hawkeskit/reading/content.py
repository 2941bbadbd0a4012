"""A file's bytes, unpacked, and within what memory can hold."""

import bz2
import io
import lzma
import mmap
import zipfile
import zlib
from collections.abc import Iterator
from compression import zstd
from pathlib import Path
from typing import Any

from zlib_ng import gzip_ng, zlib_ng

from hawkeskit.errors import InputError, unreadable
from hawkeskit.memory import memory_bytes
from hawkeskit.reading.paths import PACKINGS, unpacked

_CHUNK = 1 << 24
# Reading text takes about this many times its size.
_COPIES = 6
_DAMAGE: Any = (
    EOFError,
    OSError,
    RuntimeError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
    zlib_ng.error,
    zstd.ZstdError,
)


class Mapped(mmap.mmap):
    """A large file's bytes, left in the system's cache: a copy takes as long as parsing them."""

    path: Path

    def __contains__(self, part: Any) -> bool:
        return self.find(part) >= 0


Content = bytes | Mapped


_CODECS: dict[str, Any] = {
    ".gz": gzip_ng.open,  # twice as quick as Python's own
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".zstd": zstd.open,
}


def _require_room(name: object, size: float) -> None:
    if size > 4 * _CHUNK and size > (limit := memory_bytes() // _COPIES):
        raise InputError(
            f"{name} holds over {size / 1e9:,.1f} GB, and memory allows for "
            f"{limit / 1e9:,.1f} GB. Read a part of it, or store it as Parquet and stream."
        )


def read_stream(stream: Any, name: object, packed: Any = None, packed_size: int = 0) -> Any:
    """All of it. How far it has got in a `packed` file shows early how large the whole will be."""
    whole: Any = io.StringIO(newline="") if isinstance(stream.read(0), str) else io.BytesIO()
    while whole.write(stream.read(_CHUNK >> 4)):
        if (size := whole.tell()) > 4 * _CHUNK and size % _CHUNK < _CHUNK >> 4:
            foreseen = size * packed_size / packed.tell() / 2 if packed_size else 0
            _require_room(name, max(size, foreseen))
    return whole.getvalue()


def require_short_lines(data: Content) -> None:
    for low in range(0, len(data) - _CHUNK, _CHUNK):
        if all(data.find(mark, low, low + _CHUNK) < 0 for mark in (b"\n", b"\r")):
            raise InputError(f"A line is over {_CHUNK >> 20} MB long. Give a row for each event.")


def _members(path: Path) -> Iterator[tuple[Path, bytes]]:
    with zipfile.ZipFile(path) as archive:
        files = [
            member
            for member in archive.infolist()
            if not member.is_dir() and not any(p[0] in "._" for p in Path(member.filename).parts)
        ]
        _require_room(path, sum(member.file_size for member in files))
        for member in files:
            yield path / member.filename, archive.read(member)


def contents(path: Path) -> list[tuple[Path, Content]]:
    """Each file that it holds, with the name that it has once unpacked."""
    suffix, size = path.suffix.lower(), path.stat().st_size
    with path.open("rb") as file:
        if suffix not in PACKINGS:
            _require_room(path, size)
            if size < _CHUNK:  # as a pipe's is, however much it holds
                return [(path, read_stream(file, path))]
            mapped = Mapped(file.fileno(), 0, access=mmap.ACCESS_READ)
            mapped.path = path
            return [(path, mapped)]
        try:
            if suffix == ".zip":
                return list(_members(path))
            return [(unpacked(path), read_stream(_CODECS[suffix](file), path, file, size))]
        except _DAMAGE as error:
            ended = isinstance(error, EOFError) or "runcated" in str(error)
            if suffix == ".zip":  # whose index is at its end
                ended = not zipfile.is_zipfile(path) and file.read(2) == b"PK"
            raise unreadable(f"{path} as {suffix[1:]}", error, ended) from None

"""A file's bytes, unpacked, and within what memory can hold."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hawkeskit.errors import InputError, unreadable
from hawkeskit.memory import memory_bytes
from hawkeskit.reading.paths import PACKINGS, unpacked

_CHUNK = 1 << 24
# Reading text takes about this many times its size.
_COPIES = 6


def _zstd(file: Any) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(file, "zstd")


_CODECS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _zstd,
    ".zstd": _zstd,
}


def _require_room(name: object, size: float) -> None:
    if size > 4 * _CHUNK and size > (limit := memory_bytes() // _COPIES):
        raise InputError(
            f"{name} holds over {size / 1e9:,.1f} GB, and memory allows for "
            f"{limit / 1e9:,.1f} GB. Read a part of it, or store it as Parquet and stream."
        )


def read_stream(stream: Any, name: object, packed: Any = None, packed_size: int = 0) -> Any:
    """All of it. How far it has got in a `packed` file shows early how large the whole will be."""
    chunks = [stream.read(_CHUNK)]
    while chunks[-1]:
        if (size := len(chunks) * _CHUNK) > 4 * _CHUNK:
            _require_room(
                name, max(size, size * packed_size / packed.tell() / 2 if packed_size else 0)
            )
        chunks.append(stream.read(_CHUNK))
    return chunks[0][:0].join(chunks)


def require_short_lines(data: bytes) -> None:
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


def contents(path: Path) -> list[tuple[Path, bytes]]:
    """Each file that it holds, with the name that it has once unpacked."""
    suffix, size = path.suffix.lower(), path.stat().st_size
    with path.open("rb") as file:
        if suffix not in PACKINGS:
            _require_room(path, size)
            return [(path, file.read() if size else read_stream(file, path))]
        try:
            if suffix == ".zip":
                return list(_members(path))
            return [(unpacked(path), read_stream(_CODECS[suffix](file), path, file, size))]
        except (
            EOFError,
            OSError,
            RuntimeError,
            lzma.LZMAError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            ended = isinstance(error, EOFError) or "runcated" in str(error)
            if suffix == ".zip":  # whose index is at its end
                ended = not zipfile.is_zipfile(path) and file.read(2) == b"PK"
            raise unreadable(f"{path} as {suffix[1:]}", error, ended) from None

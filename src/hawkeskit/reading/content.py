"""A file's bytes, within what memory can hold."""

import io
from typing import Any

from hawkeskit.errors import InputError
from hawkeskit.memory import memory_bytes

_CHUNK = 1 << 24
LONGEST_LINE = _CHUNK
# Reading text takes about this many times its size.
_COPIES = 6


def read_content(stream: Any, name: str, lines: bool, packed: Any = None) -> Any:
    """All of a stream. It must be of `lines` if that is true. `packed` is the file that it is
    unpacked from, whose progress shows early how large the whole will be."""
    chunks, size, limit = [stream.read(_CHUNK)], 0, None
    while chunk := chunks[-1]:
        breaks = ("\n", "\r") if isinstance(chunk, str) else (b"\n", b"\r")
        if lines and len(chunk) == LONGEST_LINE and not any(mark in chunk for mark in breaks):
            raise InputError(
                f"{name} has a line of over {LONGEST_LINE >> 20} MB. Give a row for each event."
            )
        size += len(chunk)
        if size >= 4 * _CHUNK:
            limit = limit or memory_bytes() // _COPIES
            if (whole := max(size, size / _share_read(packed) / 2)) > limit:
                raise InputError(
                    f"{name} holds over {whole / 1e9:,.1f} GB, and memory allows for "
                    f"{limit / 1e9:,.1f} GB. Read a part of it, or store it as Parquet and stream."
                )
        chunks.append(stream.read(_CHUNK))
    return chunks[0][:0].join(chunks)


def _share_read(file: Any) -> float:
    if file is None or not file.seekable():
        return 1.0
    place = file.tell()
    size = file.seek(0, io.SEEK_END)
    file.seek(place)
    return place / size

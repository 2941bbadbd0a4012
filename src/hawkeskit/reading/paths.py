"""The files that a path, a folder, a glob or a list of them stands for."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from hawkeskit.data.labels import natural_order
from hawkeskit.errors import InputError

PACKINGS = (".gz", ".bz2", ".xz", ".zst", ".zstd", ".zip")
_FORMATS = {
    "Parquet": ".parquet .pq .parq",
    "Arrow": ".arrow .arrows .feather .ipc",
    "Excel": ".xlsx .xlsm .xlsb .xls .ods",
    "JSON": ".json .geojson .jsonl .ndjson",
    "NumPy": ".npy .npz",
    "text": ".csv .tsv .txt .dat .log",
}
_BY_SUFFIX = {suffix: name for name, suffixes in _FORMATS.items() for suffix in suffixes.split()}
# Tables that keep a log of which of their files still count, by the mark that each leaves.
_LOGGED = {
    "_delta_log": ("Delta", "polars.read_delta"),
    ".hoodie": ("Hudi", "Hudi's own reader"),
    "metadata/*.metadata.json": ("Iceberg", "polars.scan_iceberg"),
}


def is_path(source: Any) -> bool:
    """Or a list of paths."""
    items = source if isinstance(source, list | tuple) else [source]
    return bool(items) and all(isinstance(item, str | os.PathLike) for item in items)


def unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in PACKINGS else path


def format_of(path: Path) -> str | None:
    """By the suffix. Hive gives its Parquet files none, so those go by their first bytes."""
    if not path.suffix and path.is_file():
        with path.open("rb") as file:
            return "Parquet" if file.read(4) == b"PAR1" else None
    # A rotated log has its number or date after the suffix.
    name = re.sub(r"(?<=\.log)[-.][-\d]+$", "", unpacked(path).name.lower())
    return _BY_SUFFIX.get(Path(name).suffix)


def partitions_of(path: Path) -> dict[str, str | None]:
    """The columns that Hive's folders, such as date=2024-01-31, give to a file's rows."""
    pairs = (map(unquote, part.split("=", 1)) for part in path.parent.parts if "=" in part)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def file_labels(paths: Sequence[Path]) -> list[str]:
    """Each file's name with no suffix, and with as much of its folders as tells them apart."""
    bare = [unpacked(path).with_suffix("") for path in paths]
    for depth in range(1, max(len(path.parts) for path in bare) + 1):
        labels = ["/".join(path.parts[-depth:]) for path in bare]
        if len(set(labels)) == len(labels):
            return labels
    return [str(path) for path in paths]


def _matching(pattern: str, root: Path) -> list[Path]:
    """Without the drafts and records that writers keep below the root, and each file once."""
    found: dict[Path, Path] = {}
    for name in sorted(glob.glob(pattern, recursive=True), key=len):  # noqa: PTH207
        path = Path(name)
        below = path.parts[len(root.parts) :]
        if path.is_file() and not any(part[0] in "._" and "=" not in part for part in below):
            found.setdefault(path.resolve(), path)
    paths = sorted(found.values(), key=lambda path: natural_order(str(path)))
    tables = {
        folder
        for path in paths
        if format_of(path) == "Parquet"
        for folder in path.absolute().parents
    }
    for mark, (kind, reader) in _LOGGED.items():
        for folder in tables:
            if next(folder.glob(mark), None):
                raise InputError(
                    f"{folder} is a {kind} table, some of whose files may hold rows that were "
                    f"deleted or replaced. Read it with {reader}, and give that frame."
                )
    return paths


def _in_folder(folder: Path) -> list[Path]:
    """Its Parquet files if it has any, and otherwise those of its commonest format."""
    paths = _matching(f"{glob.escape(str(folder))}/**", folder)
    formats = [format_of(path) for path in paths]
    if not (known := [name for name in formats if name]):
        raise InputError(f"The folder {folder} has no file of a known format. Give a glob.")
    chosen = "Parquet" if "Parquet" in known else max(sorted(set(known)), key=known.count)
    return [path for path, name in zip(paths, formats, strict=True) if name == chosen]


def find_files(source: Any) -> list[Path]:
    """Those of a folder or glob are in the natural order of their names."""
    if isinstance(source, list | tuple):
        paths = [path for item in source for path in find_files(item)]
        if len({path.resolve() for path in paths}) < len(paths):
            raise InputError("A file is given twice, which would double its events. Drop one.")
        return paths
    path = Path(source).expanduser()
    if path.is_dir():
        return _in_folder(path)
    if path.exists() or not glob.has_magic(str(path)):
        return [path]
    fixed = next(k for k, part in enumerate(path.parts) if glob.has_magic(part))
    # A name that the pattern itself begins with an underscore is meant.
    root = path if path.name[0] in "._" else Path(*path.parts[:fixed])
    return _matching(str(path), root) or [path]


def left_out(source: Any, paths: Sequence[Path]) -> list[str]:
    """The names of a folder's files that are not among these."""
    if isinstance(source, list | tuple) or not (folder := Path(source).expanduser()).is_dir():
        return []
    others = set(_matching(f"{glob.escape(str(folder))}/**", folder)) - set(paths)
    return sorted(path.name for path in others)


def parquet_paths(source: Any) -> list[Path]:
    """Its files, if they are all plain Parquet; or none."""
    paths = find_files(source) if is_path(source) else []
    plain = all(format_of(path) == "Parquet" and unpacked(path) == path for path in paths)
    return paths if plain else []

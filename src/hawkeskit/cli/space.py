"""The options of a model with places, and of ETAS's completeness; and how a map is written."""

import argparse
from pathlib import Path
from typing import Any

lazy from matplotlib.figure import Figure

import hawkeskit as hk
from hawkeskit.files import atomic_write
lazy import hawkeskit.plots as plots

KERNEL = ("space", "width", "width_growth", "space_exponent", "whole_plane")
OPTIONS = (*KERNEL, "background", "neighbours")
_PICTURES = (".png", ".svg", ".pdf")
MAP_FILES = "a picture (.png, .svg, .pdf) or a table (.csv, .parquet)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a model with places (given --lonlat or --place)").add_argument
    add(
        "--space",
        choices=["power-law", "gaussian"],
        help="the kernel in space (default: power-law)",
    )
    add("--width", type=float, help="hold its width, at the least mark")
    add("--width-growth", type=float, metavar="GAMMA", help="hold the growth of its log variance")
    add("--space-exponent", type=float, metavar="Q", help="hold a power law's exponent")
    meaning = "count every child as if it fell in the region"
    add("--whole-plane", action="store_const", const=True, help=meaning)
    meaning = "smoothed (the default), uniform, or a file with a row for each cell: x, y, value"
    add("--background", metavar="MAP", help=meaning)
    add("--neighbours", type=int, metavar="N", help="smooth over this many (default: found)")


def add_cell(parser: argparse.ArgumentParser) -> None:
    meaning = "the side of a map's cells, in degrees or the places' unit (default: found)"
    parser.add_argument("--cell", type=float, metavar="SIDE", help=meaning)


def _kernel(arguments: argparse.Namespace) -> Any:
    shared = {"growth": arguments.width_growth, "whole_plane": bool(arguments.whole_plane)}
    if arguments.space != "gaussian":
        return hk.SpatialPowerLaw(arguments.width, arguments.space_exponent, **shared)
    if arguments.space_exponent is not None:
        raise hk.InputError("--space-exponent needs --space power-law.")
    return hk.SpatialGaussian(arguments.width, **shared)


def _background(arguments: argparse.Namespace) -> Any:
    given = arguments.background
    if arguments.neighbours is not None:
        if given not in (None, "smoothed"):
            raise hk.InputError("--neighbours needs a smoothed background.")
        return hk.Smoothed(arguments.neighbours)
    return given if given in (None, "smoothed", "uniform") else hk.Grid.read(given)


def settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `fit`, with None for those that were not asked for."""
    asked = [name for name in OPTIONS if getattr(arguments, name) is not None]
    if asked and not (arguments.lonlat or arguments.place):
        raise hk.InputError(f"--{asked[0].replace('_', '-')} needs --lonlat or --place.")
    kernel = _kernel(arguments) if set(asked) & set(KERNEL) else None
    return {"space": kernel, "background": _background(arguments)}


def require_places(model: Any) -> None:
    if getattr(model, "space", None) is None:
        raise hk.InputError("A map needs places. Give --lonlat or --place.")


def is_picture(path: str) -> bool:
    return Path(path).suffix.lower() in _PICTURES


def write_picture(draw: Any, path: str) -> None:
    figure = Figure((7, 6), layout="constrained")
    draw(figure.subplots())
    with atomic_write(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=120)


def write_map(found: Any, path: str) -> None:
    if is_picture(path):
        write_picture(lambda ax: plots.map(found, ax), path)
    else:
        found.save(path)

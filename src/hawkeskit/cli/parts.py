"""The options that say which model to fit."""

import argparse
import csv
import io
import math
from pathlib import Path
from typing import Any

lazy import pandas as pd

import hawkeskit as hk
from hawkeskit.cli import options, space

# Each of these rules out --model, which is used as it is.
CHOICES = (
    "kernel", "decay", "scales", "per", "terms", "offset", "exponent", "kernel_horizon", "link",
    "etas", "branching", "l1", "group_l1", "ridge", "initial", "shortest", "longest", "stages",
    "smoothness", "taper", "completeness", "after_shocks",
)  # fmt: skip
EXTRAS = (
    "rank", "marks", "mark_exponent", "steps", "step_at", "trend", "periodic", "baseline", "mask",
    "auto", "hidden_gain", "gain_every", "since_last", "symmetry", "marks_per",
    *space.OPTIONS,
)  # fmt: skip
_PENALTIES = {"l1": "L1", "group_l1": "GroupL1", "ridge": "Ridge"}


def _matrix(text: str | None) -> Any:
    """Rows as typed, or as the lines of a file, which may be labelled by type."""
    if text is None:
        return None
    path = Path(text[:255]).expanduser()
    try:
        return _matrix_file(Path(text).expanduser()) if path.is_file() else options.rows(text)
    except (argparse.ArgumentTypeError, UnicodeError) as error:
        raise hk.InputError(f"Cannot read the matrix {text[:80]!r}: {error}.") from None


def _matrix_file(path: Path) -> Any:
    content = path.read_text(encoding="utf-8-sig").replace(";", ",").strip()
    if not content:
        raise argparse.ArgumentTypeError("it is empty")
    (_, *across), *rest = filter(None, csv.reader(content.splitlines()))
    square = len(set(across)) == len(across) == len(rest) > 1
    if square and set(across) == {row[0] for row in rest} and all(across):
        return pd.read_csv(io.StringIO(content), index_col=0, converters={0: str})
    return options.rows(";".join(filter(None, content.splitlines())))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the model").add_argument
    add(
        "--auto", action="store_const", const=True, help="try a ladder of models; keep the best BIC"
    )
    add("--kernel", choices=["exponential", "power-law", "free-form", "smooth"])
    add(
        "--decay", type=options.rows, help="hold the decay, or several as 0.1,10 (default: learned)"
    )
    add("--scales", type=int, metavar="N", help="learn this many decays")
    add("--per", choices=["target", "pair"], help="a decay for each")
    add("--terms", type=int, metavar="N", help="of a free-form kernel (default: 8)")
    span: Any = {"type": options.number_or_text, "metavar": "DELAY"}
    add("--shortest", help="of a smooth kernel's bumps (default: found)", **span)
    add("--longest", help="likewise", **span)
    add("--stages", type=int, metavar="N", help="their sharpness (default: found)")
    add("--smoothness", type=float, help="of it and --since-last, under exp or sigmoid links")
    add("--offset", type=float, help="hold a power law's offset")
    add("--exponent", type=float, help="hold a power law's exponent")
    meaning = "cut off its tail by an exponential of this length (default: learned)"
    add("--taper", type=float, nargs="?", const=math.nan, metavar="DELAY", help=meaning)
    add("--kernel-horizon", type=float, metavar="DELAY", help="up to which its branching counts")
    add("--marks", choices=["weight", "exp", "power"], help="how --mark sets an event's weight")
    add("--mark-exponent", type=options.rows, metavar="A", help="hold it, or one for each type")
    add("--marks-per", choices=["type"], help="learn an exponent for each")
    add("--etas", action="store_const", const=True, help="a power law, with --mark as magnitude")
    add("--reference-magnitude", type=float, metavar="M", help="of Ogata's K (default: the least)")
    add("--largest-magnitude", type=float, metavar="M", help="default: the largest seen, plus 0.5")
    meaning = "of ETAS: the magnitude from which all events are there, or a column (default: found)"
    add("--completeness", type=options.number_or_text, metavar="M", help=meaning)
    meaning = "of ETAS: do not score the time in which a large shock hides smaller ones"
    add("--after-shocks", action="store_const", const=True, help=meaning)
    options.add_link(parser.add_argument_group("inhibition"))
    space.add_arguments(parser)

    add = parser.add_argument_group("a baseline that changes (the parts add)").add_argument
    add("--steps", type=int, metavar="N", help="this many steps of equal length")
    add("--step-at", type=options.listed, metavar="X,Y", help="steps that change at these times")
    add("--trend", type=int, nargs="?", const=3, metavar="PIECES", help="a spline (default: 3)")
    add("--periodic", action="append", metavar="PERIOD[:BINS]", help="as 1d, 1d:48, 1w or trial:26")
    add("--smooth", action="store_true", help="join the bins of --periodic by a spline")
    add("--covariates", metavar="FILE", help="a column of time, of sequence, or both; and values")
    meaning = "times an unseen level that wanders: shared (the default) or by type"
    add("--hidden-gain", nargs="?", const="shared", choices=["shared", "type"], help=meaning)
    add(
        "--gain-every",
        type=options.number_or_text,
        metavar="SPAN",
        help="draw it afresh this often",
    )
    add("--lags", type=options.listed, metavar="X,Y", help="of the covariates (default: 0)")
    add("--lag-basis", type=int, metavar="N", help="smooth bumps that make up their response")
    meaning = "by the last event's type and age: a number of bins, or their ends (default: found)"
    add("--since-last", type=options.listed, nargs="?", const=[], metavar="AGES", help=meaning)

    add = parser.add_argument_group(
        "structure (a row for each target, in the labels' order)"
    ).add_argument
    add(
        "--mask",
        metavar="ROWS",
        help="0 where there is no link, as '1,0;1,1'; or a file",
    )
    add(
        "--baseline",
        type=options.rows,
        metavar="RATES",
        help="hold these; leave blank those to fit",
    )
    add("--branching", metavar="ROWS", help="hold these, as ',0.2;0.5,'; or a file")
    add("--symmetry", metavar="A=B,C=D", help="pairs of types that can be swapped")
    for name in _PENALTIES:
        meaning = "a penalty, by default of a strength that the events choose"
        add(
            f"--{name.replace('_', '-')}",
            type=options.number_or_text,
            nargs="?",
            const="auto",
            metavar="STRENGTH",
            help=meaning,
        )
    add("--rank", type=int, help="fit branching = u @ v.T with this many factors")
    add("--symmetric", action="store_true", help="with --rank: hold u = v")
    add("--diagonal", action="store_true", help="with --rank: add self-excitation")
    add("--initial", metavar="FILE", help="climb from this saved model, with no search")


def given(arguments: argparse.Namespace, names: tuple[str, ...]) -> list[str]:
    """Those of these options that were used, as they are typed."""
    return [f"--{name.replace('_', '-')}" for name in names if getattr(arguments, name) is not None]


def _only_with(
    arguments: argparse.Namespace, allowed: bool, names: tuple[str, ...], needed: str
) -> None:
    if not allowed and (used := given(arguments, names)):
        raise hk.InputError(f"{used[0]} needs {needed}.")


def _kernel(arguments: argparse.Namespace) -> Any:
    kind = arguments.kernel or ("power-law" if arguments.etas else "exponential")
    decay = arguments.decay
    _only_with(
        arguments,
        kind == "power-law",
        ("offset", "exponent", "kernel_horizon", "taper"),
        "--kernel power-law",
    )
    _only_with(arguments, kind == "free-form", ("terms",), "--kernel free-form")
    _only_with(arguments, kind == "exponential", ("scales", "per"), "an exponential kernel")
    _only_with(arguments, kind in ("exponential", "free-form"), ("decay",), "a kernel that has one")
    _only_with(arguments, kind == "smooth", ("shortest", "longest", "stages"), "--kernel smooth")
    smooth = kind == "smooth" or arguments.since_last is not None
    _only_with(arguments, smooth, ("smoothness",), "--kernel smooth or --since-last")
    if kind == "smooth":
        ends = arguments.shortest, arguments.longest
        return hk.Smooth(*ends, arguments.stages, arguments.smoothness)
    if kind == "power-law":
        values, taper = (
            (arguments.offset, arguments.exponent, arguments.kernel_horizon),
            arguments.taper,
        )
        if taper is None:
            return hk.PowerLaw(*values)
        return hk.TaperedPowerLaw(*values, taper=None if math.isnan(taper) else taper)
    if kind == "free-form":
        return hk.FreeForm(8 if arguments.terms is None else arguments.terms, options.single(decay))
    return hk.Exponential(
        decay if arguments.per else options.single(decay), arguments.scales, arguments.per
    )


def _periodic(text: str, smooth: bool) -> hk.Periodic:
    period, _, bins = text.partition(":")
    count: Any = options.number_or_text(bins) if bins else None
    return hk.Periodic(options.number_or_text(period), count, smooth)


def _baseline(arguments: argparse.Namespace) -> Any:
    _only_with(arguments, arguments.covariates is not None, ("lags", "lag_basis"), "--covariates")
    if arguments.smooth and not arguments.periodic:
        raise hk.InputError("--smooth needs --periodic.")
    parts: list[Any] = [_periodic(text, arguments.smooth) for text in arguments.periodic or ()]
    if arguments.steps is not None or arguments.step_at is not None:
        parts.append(hk.Steps(arguments.steps, arguments.step_at))
    if arguments.trend is not None:
        parts.append(hk.Trend(arguments.trend))
    if arguments.covariates is not None:
        lags = {"lags": arguments.lags or (0,), "basis": arguments.lag_basis}
        parts.append(hk.Covariates(arguments.covariates, **lags))
    if (ages := arguments.since_last) is not None:
        count = len(ages) == 1 and isinstance(ages[0], int)
        parts.append(
            hk.SinceLast(ages[0] if count else ages or None, smoothness=arguments.smoothness)
        )
    _only_with(arguments, not parts, ("baseline",), "a baseline that does not change")
    _only_with(arguments, arguments.hidden_gain is not None, ("gain_every",), "--hidden-gain")
    whole = sum(parts[1:], parts[0]) if parts else options.single(arguments.baseline)
    if arguments.hidden_gain is None:
        return whole
    per = "type" if arguments.hidden_gain == "type" else None
    return hk.HiddenGain(per=per, every=arguments.gain_every) + whole


def _pairs(text: str) -> dict[str, str]:
    pairs = [[label.strip() for label in pair.split("=")] for pair in text.split(",")]
    if any(len(pair) != 2 for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise hk.InputError(f"--symmetry is {text!r}. Give each type one pair, as buy=sell.")
    return dict(pairs)


def settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `fit` that were asked for."""
    of_etas = "reference_magnitude", "largest_magnitude", "completeness", "after_shocks"
    _only_with(arguments, bool(arguments.etas), of_etas, "--etas")
    _only_with(arguments, bool(arguments.marks or arguments.etas), ("mark_exponent",), "--marks")
    _only_with(arguments, bool(arguments.marks), ("marks_per",), "--marks")
    if len(penalties := given(arguments, tuple(_PENALTIES))) > 1:
        raise hk.InputError(f"{penalties[1]} needs a fit without {penalties[0]}.")
    exponent = options.single(arguments.mark_exponent)
    found = {name: getattr(arguments, name) or None for name in ("symmetric", "diagonal")}
    found |= {name: _matrix(getattr(arguments, name)) for name in ("mask", "branching")}
    found["rank"] = arguments.rank
    found["baseline"] = _baseline(arguments)
    found["marks"] = arguments.marks and hk.Marks(
        arguments.marks, exponent, per=arguments.marks_per
    )
    found["symmetry"] = arguments.symmetry and _pairs(arguments.symmetry)
    found["initial"] = arguments.initial and hk.load(arguments.initial)
    if given(arguments, CHOICES) or arguments.link_scale is not None:
        found |= {"kernel": _kernel(arguments), "link": options.link(arguments)}
    for name, kind in _PENALTIES.items():
        if (strength := getattr(arguments, name)) is not None:
            found["penalty"] = getattr(hk, kind)(None if strength == "auto" else strength)
    if arguments.etas:
        found["magnitudes"] = hk.GutenbergRichter(largest=arguments.largest_magnitude)
        found |= {"reference": arguments.reference_magnitude, "a": exponent}
        found |= {"completeness": arguments.completeness, "after_shocks": arguments.after_shocks}
    found |= space.settings(arguments)
    return {name: value for name, value in found.items() if value is not None}

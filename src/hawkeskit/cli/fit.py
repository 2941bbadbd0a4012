"""Fit a model to a file of events."""

import argparse
import re
import sys
from functools import partial
from typing import Any

lazy import networkx

import hawkeskit as hk
from hawkeskit.cli import options, parts
from hawkeskit.files import atomic_write
lazy from hawkeskit.reading.write import write_columns

_NOT_XML = re.compile(r"[\\\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

EXAMPLES = """examples:
  hawkeskit fit orders.csv --time time --type type -o model.json
  hawkeskit fit orders.csv --type type --errors --rivals --holdout
  hawkeskit fit orders.csv --type type --auto
  hawkeskit fit orders.csv --type type --unit s --scales 3 --periodic 1d --gap 16:00,09:30
  hawkeskit fit quakes.csv --time time --unit d --where "mag >= 2.5" --mark mag --etas
  hawkeskit fit quakes.csv --time time --unit d --mark mag --lonlat lon,lat --region a.json --etas
  hawkeskit fit trades.parquet --time ts --time-unit ms --unit s --type venue,side
  hawkeskit fit spikes.csv --type neuron --sequence trial --start 0 --end 13 --link relu
  hawkeskit fit "year/*.parquet" --time ts --type side --stream
  hawkeskit fit trades.csv --type side --by symbol -o fits.csv
  hawkeskit fit messages.txt --time 3 --type 1 --rank 8 --diagonal --json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_events(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="save the model as JSON")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options.add_streaming(parser)
    group = parser.add_argument_group("many fits, as one table (-o then writes that)")
    group.add_argument("--by", action="append", metavar="COL", help="fit each group of this column")
    span = {"type": options.number_or_text, "metavar": "SPAN"}
    group.add_argument("--window", help="fit each window of this length", **span)  # type: ignore[arg-type]
    group.add_argument("--step", help="between the windows' starts (default: their length)", **span)  # type: ignore[arg-type]
    group = parser.add_argument_group("how sure the fit is")
    group.add_argument("--errors", action="store_true", help="add intervals and tested links")
    group.add_argument("--rivals", action="store_true", help="add the rival explanations")
    group.add_argument("--gain", action="store_true", help="add each sequence's hidden gain")
    group.add_argument("--bootstrap", type=int, metavar="N", help="find errors by N refits")
    group.add_argument("--level", type=float, default=0.95, help="of intervals (default: 0.95)")
    group.add_argument("--fdr", type=float, default=0.05, help="of links (default: 0.05)")
    group.add_argument("--graph", metavar="FILE", help="write the significant links as GraphML")
    group.add_argument(
        "--holdout",
        type=float,
        nargs="?",
        const=0.2,
        metavar="SHARE",
        help="also refit without the last share (default 0.2), and score on it",
    )
    meaning = "also score each of these folds (default 5) by a fit to the rest"
    group.add_argument(
        "--cross-validate", type=int, nargs="?", const=5, metavar="FOLDS", help=meaning
    )
    group.add_argument("--holdout-by", choices=["time", "sequence"], help="how either is cut")


def add_events_and_model(parser: argparse.ArgumentParser) -> None:
    add_events(parser)
    parser.add_argument("--model", metavar="FILE", help="a saved model (default: fit the events)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="+",
        help="CSV or text, JSON, Parquet, Arrow, Excel or NumPy; a folder or glob; - for stdin",
    )
    options.add_reading(parser)


def add_events(parser: argparse.ArgumentParser) -> None:
    add_file(parser)
    parts.add_arguments(parser)
    group = parser.add_argument_group("fitting")
    group.add_argument(
        "--tolerance", type=float, help="with --rank: the gain, in nats an event, at which to stop"
    )
    group.add_argument("--engine", choices=["numba", "jax"], help="jax uses a GPU if it has one")
    group.add_argument(
        "--ties",
        choices=["auto", "keep", "spread", "merge"],
        default="auto",
        help="what to do with events that share a time (default: auto)",
    )
    group.add_argument(
        "--tick", type=options.number_or_text, help="the clock's resolution (default: found)"
    )
    group.add_argument("--seed", type=int, default=0, help="for what is random (default: 0)")
    group.add_argument("--threads", type=int, help="default: every core")


def _settings(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("tolerance", "engine", "ties", "tick", "seed", "threads")
    given = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    return given | parts.settings(arguments)


def fit_file(arguments: argparse.Namespace, auto: bool = False, events: Any = None) -> hk.Fit:
    """With `auto`, the model is chosen unless an option describes one."""
    if arguments.auto and (chosen := parts.given(arguments, parts.CHOICES)):
        raise hk.InputError(f"--auto picks the model, so it does not take {chosen[0]}. Drop one.")
    auto = arguments.auto or (auto and not parts.given(arguments, parts.CHOICES + parts.EXTRAS))
    method: Any = hk.choose if auto else hk.fit_etas if arguments.etas else hk.fit
    return method(options.read(arguments) if events is None else events, **_settings(arguments))


def saved_model(arguments: argparse.Namespace) -> tuple[hk.Hawkes, hk.Events]:
    """That of --model, with the events as given."""
    if used := parts.given(arguments, parts.CHOICES + parts.EXTRAS):
        raise hk.InputError(f"--model is used as it is. Drop it, or drop {used[0]}.")
    model = options.load(arguments)
    column = model.completeness and model.completeness.column
    extras = {"extras": arguments.extras or column} if column else {}
    return model, options.read(arguments, unit=arguments.unit or model.unit, **extras)


def model_and_events(arguments: argparse.Namespace) -> tuple[hk.Hawkes, hk.Events, int]:
    """Saved or fitted, with the exit code."""
    if arguments.model:
        return *saved_model(arguments), 0
    fitted = fit_file(arguments)
    return fitted.model, fitted.events, int(not fitted.converged)


def _fit_each(arguments: argparse.Namespace) -> int:

    others = (
        "auto",
        "etas",
        "bootstrap",
        "graph",
        "holdout",
        "stream",
        "scheduler",
        "rivals",
        "gain",
        "cross_validate",
    )
    for name in (*others, "sequence") if arguments.by else others:
        if getattr(arguments, name):
            raise hk.InputError(
                f"--by and --window do not combine with --{name.replace('_', '-')}. Drop one."
            )
    events = options.read(arguments, sequence=arguments.by or arguments.sequence)
    fits = hk.fit_each(
        events,
        window=arguments.window,
        step=arguments.step,
        errors=arguments.errors,
        level=arguments.level,
        **_settings(arguments),
    )
    if arguments.output:
        write_columns({name: fits[name] for name in fits.columns}, events.clock, arguments.output)
        print(f"Wrote {len(fits):,} rows to {arguments.output}", file=sys.stderr)
    options.show(arguments, fits)
    return 0 if fits["converged"].all() else 1


def _write_graph(graph: Any, path: str) -> None:

    # XML cannot hold control characters. A backslash is doubled, so that no two labels merge.
    escape = partial(_NOT_XML.sub, lambda found: repr(found[0])[1:-1])
    if any(_NOT_XML.search(str(label).replace("\\", "")) for label in graph):
        graph = networkx.relabel_nodes(graph, lambda label: escape(str(label)))
    with atomic_write(path) as file:
        networkx.write_graphml(graph, file)


def run(arguments: argparse.Namespace) -> int:
    if arguments.by or arguments.window is not None or arguments.step is not None:
        return _fit_each(arguments)
    if (arguments.stream or arguments.scheduler) and (
        used := parts.given(arguments, ("holdout", "bootstrap", "cross_validate"))
    ):
        raise hk.InputError(f"Streaming does not combine with {used[0]}. Drop one.")
    if arguments.cross_validate is not None and (used := parts.given(arguments, ("auto", "etas"))):
        raise hk.InputError(f"--cross-validate takes a model that is named, not {used[0]}.")
    events = options.read(arguments)
    fit = fit_file(arguments, events=events)
    extra = dict[str, Any]()
    if arguments.output:
        fit.model.save(arguments.output)
        print(f"Saved the model to {arguments.output}", file=sys.stderr)
    if arguments.errors or arguments.bootstrap is not None:
        samples = arguments.bootstrap
        errors = None if samples is None else fit.bootstrap(samples, arguments.seed)
        extra["intervals"] = (errors or fit).intervals(arguments.level)
        extra["links"] = fit.links(arguments.level, arguments.fdr, errors)
    if arguments.rivals:
        extra["rivals"] = fit.rivals()
    if arguments.gain:
        extra["gain"] = fit.gain()
    if arguments.cross_validate is not None:
        folds = {"folds": arguments.cross_validate, "by": arguments.holdout_by}
        extra["cross_validation"] = hk.cross_validate(events, **folds, **_settings(arguments))
    if arguments.holdout is not None:
        extra["holdout"] = fit.holdout(arguments.holdout, arguments.holdout_by)
    if arguments.graph:
        _write_graph(fit.to_networkx(arguments.fdr), arguments.graph)
    options.show(arguments, fit, fit.summary, **extra)
    return 0 if fit.converged else 1

"""What a fit found, in sentences for a reader who is no statistician."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hawkeskit.analysis.check import Check
from hawkeskit.analysis.effects import half_life
from hawkeskit.analysis.verdict import misfit_size
from hawkeskit.arrays import Floats, Ints
from hawkeskit.data.labels import positions
from hawkeskit.data.spans import spoken
from hawkeskit.fitting.findings import listed
from hawkeskit.fitting.notes import too_few_events
from hawkeskit.fitting.rivals.trials import SCALE
from hawkeskit.tables import Table, cell, roughly

if TYPE_CHECKING:
    from hawkeskit.fitting.result import Fit

# So many links between types, and of types with themselves, get a sentence.
_BETWEEN, _OWN = 3, 1
# As a share of the events that the leading link accounts for.
_TRACE = 0.02
# Marks are compared at these quantiles.
_USUAL, _LARGE = 0.5, 0.99


class RankedLinks(NamedTuple):
    """Some `rows` of `links`. Those that account for the most events come first, so that
    a type with a handful of events does not lead."""

    links: Table
    rows: Ints
    targets: Ints
    sources: Ints
    flows: Floats

    @classmethod
    def significant(cls, fit: Fit, fdr: float = 0.05) -> RankedLinks:
        links = fit.links(fdr=fdr)
        return cls.at(fit, links, np.flatnonzero(links["significant"]))

    @classmethod
    def at(cls, fit: Fit, links: Table, rows: Ints) -> RankedLinks:
        codes = positions(fit.model.labels)
        targets, sources = (
            np.array([codes[str(label)] for label in links[end][rows]], np.int64)
            for end in ("target", "source")
        )
        flows = np.abs(links["estimate"][rows]) * fit.events.counts[sources]
        order = np.argsort(-flows, kind="stable")
        return cls(links, rows[order], targets[order], sources[order], flows[order])

    def column(self, name: str) -> Any:
        return self.links[name][self.rows]

    def scale(self) -> float:
        """The size of the greatest link that accounts for more than a trace of the events."""
        weighty = self.flows >= _TRACE * self.flows.max(initial=0.0)
        return float(np.abs(self.column("estimate")[weighty]).max(initial=0.0)) or 1.0

    def picked(self, places: Any) -> RankedLinks:
        return RankedLinks(self.links, *(own[places] for own in self[1:]))

    def leading(self, count: int, own: int) -> RankedLinks:
        """So many, of which those of a type with itself are only `own`, if there are others."""
        between = self.targets != self.sources
        room = max(own, count - int(between.sum()))
        return self.picked(np.flatnonzero(between | (np.cumsum(~between) <= room))[:count])


def with_range(estimate: float, lower: float, upper: float) -> str:
    """With as many digits as it takes to tell the ends apart."""
    digits = next((own for own in (2, 3) if roughly(lower, own) != roughly(upper, own)), 4)
    estimate_, lower_, upper_ = (roughly(own, digits) for own in (estimate, lower, upper))
    return f"{estimate_} ({lower_} to {upper_})"


def half_delay(fit: Fit, target: int, source: int) -> str:
    process, pair = fit.explanation.errors.model.process, (np.array([target]), np.array([source]))
    return spoken(fit.model.clock, half_life(process, fit.span, pair))


def sizes_of(fit: Fit, found: RankedLinks) -> list[str]:
    """Each link's size for an event with an average mark."""
    process = fit.explanation.errors.model.process
    columns = [found.column(name) for name in ("estimate", "lower", "upper")]
    if process.marks and process.linear and process.n_types == 1:
        table = fit.intervals()
        row = table["parameter"] == "spectral_radius"
        columns = [table[name][row][: found.rows.size] for name in ("estimate", "lower", "upper")]
    else:
        weights = np.broadcast_to(process.finite_weights, process.n_types)[found.sources]
        columns = [column * weights for column in columns]
    return [with_range(*row) for row in zip(*columns, strict=True)]


def _noun(fit: Fit, code: int, plural: bool = False) -> str:
    batched = getattr(fit.explanation, "batches", None) is not None
    noun = ("batches" if plural else "batch") if batched else "event" + "s" * plural
    if fit.model.n_types == 1:
        return noun
    label = cell(str(fit.model.labels[code]))
    return f"{noun} of type {label}" if label.isdigit() else f"\u201c{label}\u201d {noun}"


def link_sentences(fit: Fit, found: RankedLinks) -> list[str]:
    shown, sentences = found.leading(_BETWEEN + _OWN, _OWN), []
    pairs = zip(shown.targets, shown.sources, strict=True)
    sizes = zip(shown.column("estimate"), sizes_of(fit, shown), strict=True)
    for (target, source), (estimate, size) in zip(pairs, sizes, strict=True):
        cause, delay = _noun(fit, source), half_delay(fit, target, source)
        effect = "further " * int(target == source) + _noun(fit, target, plural=True)
        if fit.model.process.linear:
            sentence = f"brings about {size} {effect}, half of them within {delay}"
        else:
            way = "raises" if estimate > 0 else "lowers"
            sentence = (
                f"{way} the rate of {effect}, with strength {size}, half of it within {delay}"
            )
        sentences.append(f"Each {cause} {sentence}.")
    if np.isnan(found.links["p_value"]).all():
        sentences.append("The links were given, so they were not tested.")
    elif fit.model.n_types > 1 and not found.rows.size:
        sentences.append("Events depend on earlier ones, but no single link is significant.")
    elif fit.model.n_types > 1 and (rest := found.rows.size - shown.rows.size):
        sentences.append(f"{rest:,} more {'links are' if rest > 1 else 'link is'} significant.")
    if fit.model.n_types > 1 and found.rows.size and (found.targets == found.sources).all():
        sentences.append("No link between two different types is significant.")
    return sentences


def share_sentence(fit: Fit) -> str:
    if not (fit.excites or fit.ladder):
        return "This model allows no triggering, so none was looked for."
    if not fit.excitation_found:
        drives = [trial for trial in fit.explanation.accepted if trial.kind != SCALE]
        reason = f": their clustering is explained by {listed(drives)}" * bool(drives)
        return f"Nothing shows that these events trigger one another{reason}."
    if np.isnan(share := fit.triggered_share):  # effects under a link do not add up
        return "These events change the rate of later ones."
    things = "events" if getattr(fit.explanation, "batches", None) is None else "batches of events"
    return f"About {share:.0%} of the {things} are triggered by earlier ones."


def mark_sentence(fit: Fit) -> str:
    """Of the busiest type."""
    marks, events = fit.explanation.errors.model.marks, fit.events
    if marks is None or events.marks is None or not fit.excitation_found:
        return ""
    code = int(events.counts.argmax())
    sizes = np.quantile(events.marks[events.types == code], [_USUAL, _LARGE], method="nearest")
    usual, large = marks.weights(sizes, np.full(2, code))
    if not (sizes[0] < sizes[1] and usual > 0):
        return ""
    ratio, opening = roughly(large / usual), "By the rule that was given,"
    table = fit.explanation.errors.intervals()
    if (rows := np.flatnonzero(table["parameter"] == "mark_exponent")).size:
        row = rows[code if rows.size > 1 else 0]
        if table["lower"][row] <= 0 <= table["upper"][row]:
            return "An event's mark makes no clear difference to what it triggers."
        reach = np.diff(marks.scores(sizes))[0]
        with np.errstate(over="ignore"):
            limits = np.exp([reach * table[end][row] for end in ("lower", "upper")])
        if table["standard_error"][row]:
            ratio, opening = with_range(large / usual, *limits), "Marks matter:"
    return (
        f"{opening} one {_noun(fit, code)} with a mark of {cell(sizes[1])} has {ratio} times "
        f"the effect of one with {cell(sizes[0])}."
    )


def supported_check(fit: Fit) -> Check:
    """Of the model that claims are made from, so that it asks for nothing that they have."""
    return fit.explanation.supported.plain_check


def trust_sentences(fit: Fit) -> list[str]:
    if not fit.converged:
        return ["The fit did not converge, so none of this should be relied on."]
    if scarce := too_few_events(fit):
        return [scarce]
    found, check = fit.explanation, supported_check(fit)
    model = "The model" + f", with {listed(found.accepted)}," * bool(found.accepted)
    sentences = [f"{model} passes its check against the events."]
    if not check.passed:
        size = misfit_size(max(check.sizes, default=0.0), check.lead)
        sentences = [f"{model} fails its check{f', and the misfit is {size}' * bool(size)}."]
        ranges = "are widened for that" if fit.model.rank is None else "may be too narrow"
        sentences += [f"The ranges {ranges}."] * fit.excitation_found
    if not fit.excitation_found:
        return sentences
    if doubts := getattr(found, "doubts", ())[:1]:
        sentences.append(f"The data cannot rule out {listed(doubts)}, which would change them.")
    elif not found.accepted:
        sentences.append("No rival explanation does clearly better.")
    return sentences

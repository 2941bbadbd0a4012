"""The words of the field, explained for the page that uses them."""

import re
from html import escape

_TERMS = {
    "triggered": "Brought about by an earlier event, as far as timing can show. A common cause "
    "that the rival explanations do not cover would look the same.",
    "link": "The effect of one type's events (the source) on another's (the target), or its own.",
    "significant": "Too strong for chance. About 1 in 20 links so called may be chance even so.",
    "range": "Figures in brackets are 95% ranges: such ranges hold the truth 19 times in 20. A "
    "forecast's ranges say their own share.",
    "branching": "The size of a link: how many events one event brings about directly.",
    "strength": "The size of a link where effects do not add up. Only its sign and its size beside "
    "the others have a simple meaning.",
    "kernel": "How a link's effect is spread over the time after an event.",
    "decay": "How fast an effect fades. Its half-life is the delay by which half has come.",
    "baseline": "The rate of events that nothing earlier triggered, also called the background.",
    "hidden gain": "An unseen factor, such as the mood of a market, that moves the baselines.",
    "excitation": "Events raising the rate of later ones.",
    "mark": "A number that comes with an event, such as a size or a magnitude.",
    "sequence": "One trial, day or cascade, observed apart from the others.",
    "spectral radius": "About how many events each event leads to in the next generation, over all "
    "types. At 1 or more the chain never dies out.",
    "rescaled": "Measured in the number of events that the model expected during the wait.",
    "p-value": "How often chance alone would give evidence this strong. Small means rarely.",
    "log-likelihood": "How well a model accounts for the events. Higher is better.",
    "nat": "The unit of evidence, equal to 1.44 bits. A few are little, and tens are much.",
    "Poisson": "Events that come independently, at a steady rate.",
    "BIC": "The log-likelihood with a price on each parameter, as is AIC. Lower is better.",
    "standard error": "The usual size of an estimate's error.",
    "jump": "What one event adds to its target's rate at once.",
}


def terms_in(page: str) -> str:
    """Those that its text uses."""
    text = re.sub(r"<[^>]*>", " ", page).casefold()
    used = (
        f"<dt>{term}</dt><dd>{escape(meaning)}</dd>"
        for term, meaning in _TERMS.items()
        if re.search(rf"\b{term.casefold()}s?\b", text)
    )
    return f"<dl>{''.join(used)}</dl>"

"""The errors and warnings that hawkeskit raises on purpose."""

from collections.abc import Sequence


class InputError(ValueError):
    """Bad data or arguments. The message names the culprit and the remedy."""


class RowError(InputError):
    """Bad input at one position, which a reader can restate as a row of its file."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(int(index), problem)
        self.index = int(index)
        self.problem = problem

    def __str__(self) -> str:
        return f"Event at index {self.index}: {self.problem}"


class ExplosionError(InputError):
    """A simulation would pass its budget of events."""


class ConvergenceWarning(UserWarning):
    """A fit stopped before it reached the optimum."""


def listing(values: Sequence[object], limit: int = 8) -> str:
    """The first few values, for a message."""
    shown = ", ".join(repr(value) for value in values[:limit])
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"


def unreadable(what: str, error: BaseException, cut_short: bool = False) -> InputError:
    """For a file that a library could not read, with the first line of its reason."""
    reason = (str(error).splitlines() or ["it ends early"])[0][:200].rstrip(".")
    return InputError(f"Cannot read {what}: {reason}." + " Check that it is whole." * cut_short)

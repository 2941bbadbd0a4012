"""Which parameters differ between two fits of separate events."""

from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from hawkeskit.arrays import Floats, chance
from hawkeskit.errors import InputError, listing
from hawkeskit.fitting.result import Fit
from hawkeskit.optimise.significance import q_values
from hawkeskit.tables import Table

_NAMES = ("parameter", "target", "source")
# These say again what the branching and the kernel do.
_REPEATED = "jump"
_LEVEL = 0.95


def _rows(table: Table) -> dict[tuple[str, ...], int]:
    keys = zip(*(map(str, table[name]) for name in _NAMES), strict=True)
    return {key: row for row, key in enumerate(keys) if key[0] != _REPEATED}


def _reach(table: Table, rows: Any, upwards: Any) -> Floats:
    """Each estimate's error on one side. Intervals know of bounds and of skew."""
    estimate, lower, upper = (table[name][rows] for name in ("estimate", "lower", "upper"))
    return np.where(upwards, upper - estimate, estimate - lower) / ndtri((1 + _LEVEL) / 2)


def _require_comparable(first: Fit, second: Fit) -> None:
    if not (isinstance(first, Fit) and isinstance(second, Fit)):
        raise InputError("compare takes two results of fit or choose. A model has no errors.")
    one, other = first.model, second.model
    if None not in (one.unit, other.unit) and one.unit != other.unit:
        raise InputError(
            f"The fits are per {one.unit} and per {other.unit}. Read both in one unit."
        )
    if one.link != other.link:
        raise InputError(
            f"The fits have the links {one.link} and {other.link}. Give both the same."
        )
    if not set(map(str, one.labels)) & set(map(str, other.labels)):
        raise InputError(f"The fits share no type: {listing(one.labels)}; {listing(other.labels)}.")


def compare(first: Fit, second: Fit, level: float = 0.95, fdr: float = 0.05) -> Table:
    """A row for each parameter that both fits have, significant differences first.

    The fits must be of separate events. Types are matched by label. Estimates and errors are those
    of `intervals`, so a drive in either period does not pass for a change in excitation.
    """
    _require_comparable(first, second)
    level, fdr = chance("level", level), chance("fdr", fdr)
    tables = first.intervals(_LEVEL), second.intervals(_LEVEL)
    ours, theirs = map(_rows, tables)
    shared = [key for key in ours if key in theirs]
    rows = [np.array([own[key] for key in shared]) for own in (ours, theirs)]
    before, after = (table["estimate"][own] for table, own in zip(tables, rows, strict=True))
    with np.errstate(invalid="ignore"):  # of values that are infinite
        change = after - before
        above = np.hypot(_reach(tables[0], rows[0], False), _reach(tables[1], rows[1], True))
        below = np.hypot(_reach(tables[0], rows[0], True), _reach(tables[1], rows[1], False))
        errors = np.hypot(
            *(table["standard_error"][own] for table, own in zip(tables, rows, strict=True))
        )
        inward = np.where(change > 0, below, above)
        p_values = np.nan_to_num(2 * ndtr(-np.abs(change) / np.maximum(inward, 1e-300)), nan=1.0)
    # A value that both fits held is not a test.
    tested, rates = errors > 0, np.full(len(shared), np.nan)
    rates[tested] = q_values(p_values[tested], int(tested.sum()))
    z = ndtri((1 + level) / 2)
    columns = {name: tables[0][name][rows[0]] for name in _NAMES}
    columns |= {"first": before, "second": after, "difference": change, "standard_error": errors}
    columns |= {"lower": change - z * below, "upper": change + z * above}
    columns |= {"p_value": np.where(tested, p_values, np.nan), "q_value": rates}
    columns["significant"] = rates <= fdr
    order = np.argsort(np.where(rates <= fdr, p_values, 2.0), kind="stable")
    title = (
        f"Differences: {np.count_nonzero(rates <= fdr):,} of {tested.sum():,} are significant at "
        f"a false-discovery rate of {100 * fdr:g}% ({100 * level:g}% intervals)"
    )
    if left := len(ours) + len(theirs) - 2 * len(shared):
        title += f"; {left:,} parameters are in only one fit"
    return Table({name: column[order] for name, column in columns.items()}, title, 25)

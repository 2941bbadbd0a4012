"""Labels of types and sequences, and the integer codes that stand for them."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
lazy import pandas as pd

from hawkeskit.arrays import Array, Ints
from hawkeskit.errors import InputError, RowError, listing

Label = int | str
Labels = tuple[Label, ...]


def as_label(value: Any) -> Label:
    """Whole numbers stay numbers; anything else becomes text."""
    value = value.item() if isinstance(value, np.number) else value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if type(value) is int else str(value)


def as_labels(values: Iterable[Any]) -> Labels:
    """Labels that a user listed, checked to be distinct."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"labels is {values!r}. It must be a list, with one label for each type.")
    labels = tuple(as_label(value) for value in values)
    places = positions(labels)
    if len(places) < len(labels):
        twice = next(label for at, label in enumerate(labels) if places[str(label)] != at)
        raise InputError(f"labels holds {twice!r} twice. Give each type its own label.")
    return labels


def positions(labels: Labels) -> dict[str, int]:
    """Where each label stands. 7 and "7" are one label, since text files cannot tell them apart."""
    return {str(label): at for at, label in enumerate(labels)}


def natural_order(label: Label) -> tuple[Any, ...]:
    """A sort key that puts "neuron 2" before "neuron 10"."""
    if isinstance(label, int):
        return (0, label)
    pieces = re.split(r"([0-9]{1,18})", label)
    return (1, [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], label)


def encode(name: str, values: Any) -> tuple[Ints, Labels]:
    """A new int32 code for each value, and the labels in natural order."""
    array = np.asarray(values)
    if array.ndim != 1:
        raise InputError(f"{name} must have one value for each event, not shape {array.shape}.")
    if array.dtype.kind in "iu" and array.size:
        low, high = int(array.min()), int(array.max())
        if low >= 0 and high <= max(array.size, 1024):
            seen = np.zeros(high + 1, dtype=bool)
            seen[array] = True
            labels = tuple(np.flatnonzero(seen).tolist())
            if seen.all():
                return array.astype(np.int32), labels
            return (np.cumsum(seen, dtype=np.int32) - 1)[array], labels
    if not array.size:
        return np.empty(0, np.int32), ()
    if array.dtype.kind in "iu":
        values, codes = np.unique(array, return_inverse=True)
        return codes.astype(np.int32), tuple(values.tolist())

    # From a list, NumPy would spell NaN beside text as "nan".
    codes, distinct = pd.factorize(np.array(values, object) if isinstance(values, list) else array)
    if codes.min() < 0:
        raise RowError(int(codes.argmin()), f"the {name} is empty. Fill it in or drop the row.")
    return sort_codes(codes, [as_label(value) for value in distinct])


def sort_codes(codes: Ints, labels: list[Label]) -> tuple[Ints, Labels]:
    """Renumber codes so that the labels are distinct and in natural order."""
    ordered = tuple(sorted({str(label): label for label in labels}.values(), key=natural_order))
    return recode(codes, tuple(labels), ordered), ordered


def recode(codes: Ints, old: Labels, new: Labels, owner: str = "labels") -> Ints:
    """Codes into `old` as codes into `new`, which must hold every label in use."""
    if old == new:
        return codes
    places = positions(new)
    mapping = np.array([places.get(str(label), -1) for label in old], dtype=np.int32)
    recoded = mapping[codes]
    if recoded.min(initial=0) < 0:
        unknown = [old[code] for code in np.unique(codes[recoded < 0])]
        raise InputError(
            f"The events have types {listing(unknown)}, which are not in {owner}: {listing(new)}. "
            "Add them to labels, or drop those events."
        )
    return recoded


def named(labels: Labels, codes: Ints) -> Array:
    """The label of each code, as objects, so that a table shows numbers as names."""
    return np.array(labels, dtype=object)[codes]


def decode(labels: Labels, codes: Ints) -> Array:
    """The label of each code: integers if all labels are, else text."""
    if all(isinstance(label, int) and abs(label) < 2**63 for label in labels):
        return np.array(labels, dtype=np.int64)[codes]
    return np.array([str(label) for label in labels], dtype=object)[codes]


def code_of(name: str, label: Any, labels: Labels) -> int:
    """Of one type. With only one, it need not be named."""
    if label is None and len(labels) == 1:
        return 0
    if (code := positions(labels).get(str(as_label(label)))) is None or label is None:
        raise InputError(f"{name} is {label!r}. Give one of the types: {listing(labels)}.")
    return code

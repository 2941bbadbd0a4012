"""Finding the columns that a user means, and turning them into labels and numbers."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from hawkeskit.arrays import Floats, Ints
from hawkeskit.data.assembly import Coded
from hawkeskit.data.labels import Label, as_label, encode, sort_codes
from hawkeskit.data.spelling import parse_numbers, refuse_first, to_array
from hawkeskit.errors import InputError, listing
from hawkeskit.reading.layout import simplified
from hawkeskit.reading.table import Column, Source

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def matches(source: Source, name: str) -> list[int]:
    """The columns with this name, or failing that with it in another letter case, or the field of
    a record that it names, as in user.followers."""
    exact = [at for at, found in enumerate(source.names) if found == name]
    loose = [at for at, found in enumerate(source.names) if simplified(found) == simplified(name)]
    outer, _, inner = name.rpartition(".")
    if exact or loose or not outer or len(holders := matches(source, outer)) != 1:
        return exact or loose
    records = source.column(holders[0])
    if inner not in fields_of(records):
        return []
    if records.dtype == pl.List:
        return [source.add(name, lambda: Column(records.list.eval(pl.element().struct[inner])))]
    return [source.add(name, lambda: Column(records.struct[inner]))]


def fields_of(column: pl.Series) -> list[str]:
    dtype = getattr(column.dtype, "inner", column.dtype)
    return [field.name for field in dtype.fields] if isinstance(dtype, pl.Struct) else []


def require_flat(source: Source, at: int, role: str) -> None:
    column, name = source.column(at), source.names[at]
    if fields := fields_of(column):
        inner = listing([f"{name}.{field}" for field in fields])
        raise InputError(f"{name!r} holds records. Give the {role} as one of {inner}.")
    if column.dtype.is_nested():
        raise InputError(f"{name!r} holds lists. Give one {role} for each time.")


def find_column(source: Source, name: str, role: str) -> int:
    """A column by its name, or by its number from 1."""
    found = matches(source, name)
    if len(found) == 1:
        return found[0]
    if found:
        numbers = " or ".join(str(at + 1) for at in found)
        raise InputError(f"Several columns are called {name!r}. Give {role} as {numbers}.")
    if name.isdecimal() and 1 <= int(name) <= source.own:
        return int(name) - 1
    outer = name.rpartition(".")[0]
    known = source.names
    if outer and (holders := matches(source, outer)):
        known = [f"{outer}.{field}" for field in fields_of(source.column(holders[0]))] or known
    raise InputError(f"There is no column {name!r} for {role}. Use one of {listing(known, 30)}.")


def find_columns(source: Source, names: Sequence[str], role: str) -> list[int]:
    """Several columns, given apart or joined by commas."""
    pieces = [[name] if matches(source, name) else name.split(",") for name in names]
    return [find_column(source, piece, role) for group in pieces for piece in group]


def require_single(roles: Mapping[str, Sequence[int]]) -> None:
    for role in ("mark", "weight", "count"):
        if len(places := roles.get(role, ())) > 1:
            raise InputError(f"{role} names {len(places)} columns. Give one.")


def as_numbers(source: Source, at: int, role: str) -> Floats:
    require_flat(source, at, role)
    numbers = column = source.column(at)
    if column.dtype == pl.Boolean:
        numbers = column.cast(pl.Int8)
    elif not column.dtype.is_numeric():
        numbers = parse_numbers(column.cast(pl.String), source.decimal)
    numbers = numbers.cast(pl.Float64)
    remedy = "Correct it, or leave such rows out with where (--where)."
    refuse_first(column.is_null(), column, f"the {role} is empty. {remedy}")
    bad = ~numbers.is_finite().fill_null(False)
    refuse_first(bad, column, f"the {role} {{}} is not a finite number. {remedy}")
    return numbers.to_numpy()


def as_codes(source: Source, places: Sequence[int], role: str, letter_case: str | None) -> Coded:
    """Codes and labels. Several columns give labels such as "4/-1"."""
    for at in places:
        require_flat(source, at, role)
    columns = [source.column(at) for at in places]
    codes, labels = _column_codes(columns[0], role, letter_case)
    for column in columns[1:]:
        more, names = _column_codes(column, role, letter_case)
        pairs, codes = np.unique(codes * np.int64(len(names)) + more, return_inverse=True)
        joined: list[Label] = [f"{labels[p // len(names)]}/{names[p % len(names)]}" for p in pairs]
        if len(set(joined)) < len(joined):
            raise InputError(f"Joined by '/', two different {role}s get one label. Rename one.")
        codes, labels = sort_codes(codes, joined)
    return codes, labels


def _column_codes(column: pl.Series, role: str, letter_case: str | None) -> Coded:
    empty = f"the {role} is empty. Fill it in, or leave such rows out with where (--where)."
    column = column.fill_nan(None) if column.dtype.is_float() else column
    refuse_first(column.is_null(), column, empty)
    if column.dtype.is_integer():
        return encode(role, column.to_numpy())
    if column.dtype.is_float():
        values, codes = np.unique(column.to_numpy(), return_inverse=True)
        return sort_codes(codes.astype(np.int32), [as_label(value) for value in values])
    # Each distinct text is tidied once.
    keys, known, raw = _distinct_texts(column)
    tidy = raw.str.strip_chars().str.normalize("NFC")
    if "" in tidy:
        refuse_first(column.cast(pl.String).str.strip_chars() == "", column, empty)
    distinct = tidy.unique().sort()
    places = distinct.search_sorted(tidy).to_numpy().astype(np.int32)
    # An apostrophe is how a spreadsheet, and `write_events`, keep a formula as text.
    words = one_case([re.sub(r"^'(?='*[=+@-])", "", word) for word in distinct], letter_case)
    whole = all(_INTEGER.fullmatch(word) for word in words)
    by_key = np.zeros(int(known.max(initial=0)) + 1, np.int32)
    by_key[known], ordered = sort_codes(places, [int(w) if whole else w for w in words])
    return by_key[keys], ordered


def _distinct_texts(column: pl.Series) -> tuple[Ints, Ints, pl.Series]:
    """A key for each row; the keys that occur; and their texts."""
    if column.dtype in (pl.Categorical, pl.Enum):
        distinct = column.to_frame().lazy().unique().collect().to_series()
        known, texts = distinct.to_physical().to_numpy(), distinct.cast(pl.String)
    else:
        # Categories of its own, which no other column has added to.
        categories = pl.Categories.random()
        coded = pl.first().cast(pl.String).cast(pl.Categorical(categories))
        column = column.to_frame().lazy().select(coded).collect().to_series()
        texts = categories.to_series()
        known = texts.is_not_null().arg_true().to_numpy()
    return to_array(column.to_physical()), known, texts.drop_nulls()


def one_case(words: list[str], letter_case: str | None) -> list[str]:
    if letter_case not in (None, "keep", "merge"):
        raise InputError(f"letter_case is {letter_case!r}. Use 'keep' or 'merge'.")
    spelling = {word.casefold(): word for word in words}
    merged = [spelling[word.casefold()] for word in words]
    if letter_case is None and merged != words:
        one, other = next(pair for pair in zip(words, merged, strict=True) if pair[0] != pair[1])
        raise InputError(
            f"The labels {one!r} and {other!r} differ only in letter case. "
            "Give letter_case (--letter-case) as merge or keep."
        )
    return merged if letter_case == "merge" else words

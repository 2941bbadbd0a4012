"""A workbook's sheet as a table."""

from datetime import date
from typing import Any

import fastexcel
import numpy as np
import polars as pl

from hawkeskit.errors import InputError, listing
from hawkeskit.reading.layout import SAMPLE_LINES, Format, find_layout
from hawkeskit.reading.table import Source
from hawkeskit.reading.text import from_cells

# A cell with only a time of day has the date on which the workbook's calendar starts.
_DAY_ZERO = [date(1899, 12, 30), date(1899, 12, 31), date(1904, 1, 1)]


def _chosen(book: Any, wanted: str | None) -> str:
    if wanted is not None and wanted not in book.sheet_names:
        raise InputError(f"There is no sheet {wanted!r}. Use {listing(book.sheet_names)}.")
    shown = (n for n in book.sheet_names if book.load_sheet(n, n_rows=0).visible == "visible")
    if (sheet := wanted or next(shown, None)) is None:
        raise InputError("The workbook shows no sheet. Give one with sheet (--sheet).")
    return sheet


def _in_full(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """In a column that also has text, numbers come as text of nine decimals. These have all."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    times = text.str.replace(rf"^(?:{'|'.join(map(str, _DAY_ZERO))}) (\d\d:)", "$1")
    return numbers.cast(pl.String).zip_with(rounded, times).alias(text.name)


def from_sheet(data: bytes, form: Format) -> Source:
    try:
        book = fastexcel.read_excel(data)
        sheet = (
            book.sheet_names[0]
            if len(book.sheet_names) == 1 and not form.sheet
            else _chosen(book, form.sheet)
        )

        def load(**options: Any) -> pl.DataFrame:
            return pl.DataFrame(book.load_sheet(sheet, header_row=None, **options))

        top = load(skip_rows=0, n_rows=SAMPLE_LINES, dtypes="string").fill_null("")
        layout = find_layout([[cell.strip() for cell in row] for row in top.rows()], form.wanted)
        cells = load(skip_rows=layout.first, schema_sample_rows=None)
        texts = cells.select(pl.col(pl.String))
        if any(
            text.cast(pl.Float64, strict=False).count() or text.str.contains(":").any()
            for text in texts
        ):
            numbers = load(skip_rows=layout.first, dtypes="float")
            cells = cells.with_columns(_in_full(text, numbers[text.name]) for text in texts)
    except fastexcel.FastExcelError as error:
        raise InputError(f"The workbook cannot be read: {str(error).splitlines()[0]}.") from None
    dates = cells.select(pl.selectors.datetime())
    bare = [column.name for column in dates if column.dt.date().is_in(_DAY_ZERO).all()]
    table = from_cells(cells.with_columns(pl.col(bare).dt.time()), layout)
    table.lines = True
    if form.footer:
        table = table.only(np.arange(max(table.size - form.footer, 0)))
    if form.sheet is None and len(book.sheet_names) > 1:
        table.notes += (f"Read the first sheet that shows, {sheet!r}, of {len(book.sheet_names)}.",)
    return table

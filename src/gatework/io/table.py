"""Tables from CSV, Excel and Parquet files, whose columns become text, numbers or dates on request."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from gatework import extras
from gatework.io.cells import distinct, mostly, require, sample, tidied, tidy
from gatework.io.dates import DATE
from gatework.io.delimited import require_header_width, split_cells
from gatework.io.layout import HEAD, Layout, find_layout, trim_footer
from gatework.io.numbers import NUMBER, decimal_mark, parse_numbers
from gatework.io.text import read_text
from gatework.quoting import listing, quote


@dataclass
class Table:
    """Named columns of cells, indexed by their row numbers in the file.

    `notes` says what was passed over or decided, and grows as columns are converted. `decimal` is the
    user's choice of mark, and `separator` is the file's, if it has one.
    """

    cells: pd.DataFrame
    notes: list[str]
    decimal: str | None = None
    separator: str | None = None

    @property
    def names(self) -> list[str]:
        """The column names, in the file's order."""
        return list(self.cells.columns)

    def has(self, name: str) -> bool:
        """Tell whether there is a column of this name, whatever its letter case."""
        return name in self.cells or any(column.casefold() == name.casefold() for column in self.names)

    def find(self, name: str, option: str) -> str:
        """Return the column that the user means by `name` in `option`, whatever its letter case."""
        if name in self.cells:
            return name
        matches = [column for column in self.names if column.casefold() == tidy(name).casefold()]
        if len(matches) != 1:
            raise ValueError(f"expected one of the columns {listing(self.names)} in {option}, got {quote(name)}")
        return matches[0]

    def find_all(self, given: Iterable[str], option: str) -> list[str]:
        """Like `find`, for several texts that are each a name, or names joined by commas."""
        names = [name for text in given for name in ([text] if self.has(text) else text.split(","))]
        return [self.find(name, option) for name in names]

    def holds_numbers(self, name: str) -> bool:
        """Tell whether a column is meant as numbers, even if `numbers` would refuse a few of its cells."""
        return mostly(NUMBER, sample(self.cells[name])) and not self.holds_dates(name)

    def holds_dates(self, name: str) -> bool:
        """Tell whether a column is meant as dates. Bare digits such as 1958 count as numbers."""
        return mostly(DATE, sample(self.cells[name]))

    def numbers(self, name: str) -> pd.Series:
        """Return a column as floats, with NaN for missing values."""
        column = self.cells[name]
        return parse_numbers(column, "." if column.dtype.kind in "biuf" else self._decimal(column))

    def text(self, name: str) -> list[str]:
        """Return a column as strings, with "" for empty cells."""
        return ["" if pd.isna(cell) else str(cell) for cell in self.cells[name]]

    def labels(self, name: str) -> pd.Series:
        """Return a column of labels or ids as spelled, so that 007 and NA survive. None may be empty."""
        column = self.cells[name]
        require(column.notna(), column, "a value")
        return column.astype("category").cat.remove_unused_categories()

    def _decimal(self, column: pd.Series) -> str | None:
        """Take the mark from the user, else the column, else the other columns, else the separator."""
        if self.decimal:
            return self.decimal
        marked = [cell for cell in distinct(column) if "." in cell or "," in cell]
        if not marked:
            return "."
        numeric = (name for name in self.names if self.separator and self._spells_numbers(name))
        others = (cell for name in numeric for cell in sample(self.cells[name]))
        if mark := decimal_mark(marked) or decimal_mark(others):
            return mark
        if "," not in marked[0]:
            return None if self.separator == ";" else "."
        if self.separator == ",":
            self.notes.append(f"read the comma in {quote(marked[0])} as thousands; --decimal , says otherwise")
            return "."
        return None

    def _spells_numbers(self, name: str) -> bool:
        return isinstance(self.cells[name].dtype, pd.CategoricalDtype) and self.holds_numbers(name)


def open_table(
    path: str | Path, *, encoding: str | None = None, decimal: str | None = None, sheet: str | None = None
) -> Table:
    """Read a table, choosing Excel, Parquet or separated text by the file's extension."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"expected . or , in --decimal, got {quote(decimal)}")
    suffix, separator = Path(path).suffix.lower(), None
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise ValueError(f"expected CSV, .xlsx or Parquet, got a {suffix} file; save it as one of those")
    if suffix in (".parquet", ".pq"):
        body, layout = _read_parquet(path)
    elif suffix in (".xlsx", ".xlsm"):
        body, layout = _read_excel(path, sheet)
    else:
        body, layout, separator = split_cells(read_text(path, encoding), decimal)
    body = pd.DataFrame({i: tidied(column) for i, (_, column) in enumerate(body.items())})
    body.index = pd.RangeIndex(len(body)) + layout.start + 1
    body, notes = body.dropna(how="all"), list(layout.notes)
    if layout.start or not layout.names:  # Parquet has neither a header row nor a footer
        body, footer = trim_footer(body, layout.typed)
        notes += footer
    if body.empty:
        raise ValueError(f"expected rows of data in {str(path)!r}, got none")
    if empty := body.index[-1] - body.index[0] + 1 - len(body):
        notes.append(f"passed over empty rows within the data: {empty}")
    if separator:
        require_header_width(body, layout)
    return Table(_named(body, layout.names), notes, decimal, separator)


def _named(body: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Give every column a name of its own, and drop those that have neither a name nor a value."""
    columns: dict[str, pd.Series] = {}
    for i, column in body.items():
        name = names[i] if i < len(names) else ""
        if name or column.notna().any():
            name = name or f"column {i + 1}"
            while name in columns:
                name += f" ({i + 1})"
            columns[name] = column
    return pd.DataFrame(columns)


def _read_parquet(path: str | Path) -> tuple[pd.DataFrame, Layout]:
    with _opened(path, "parquet") as file:
        frame = pd.read_parquet(file)
        frame = frame.reset_index(drop=frame.index.names == [None] and frame.index.dtype.kind == "i")
        nested = [name for name in frame if frame[name].dtype == object]
        frame[nested] = frame[nested].map(str, na_action="ignore")
    return frame, Layout([tidy(str(name)) for name in frame], 0, set(), [])


def _read_excel(path: str | Path, sheet: str | None) -> tuple[pd.DataFrame, Layout]:
    with _opened(path, "excel") as file:
        book = pd.read_excel(file, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl")
    filled = [name for name, cells in book.items() if not cells.empty]
    chosen = sheet or max(filled, key=lambda name: book[name].size, default=None)
    if chosen not in filled:
        wanted = f"one of {listing(filled)} in --sheet, got {quote(sheet)}" if filled else "data, got empty sheets"
        raise ValueError(f"expected {wanted}")
    cells = book[chosen].map(str)
    layout = find_layout(cells.head(HEAD).to_numpy().tolist())
    if len(filled) > 1:
        layout.notes.insert(0, f"read sheet {quote(chosen)} of {listing(filled)}; --sheet picks another")
    return cells.iloc[layout.start :], layout


@contextmanager
def _opened(path: str | Path, extra: str) -> Iterator[BinaryIO]:
    extras.require(extra, f"reading {extra.title()} files")
    with Path(path).open("rb") as file:
        try:
            yield file
        except Exception as error:  # a damaged file fails anywhere in the zip, XML or Thrift layers
            raise ValueError(f"cannot read {str(path)!r} as {extra.title()}: {quote(error)}") from None

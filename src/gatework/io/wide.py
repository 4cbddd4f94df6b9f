"""Tables with a column for each period, turned into a row for each value."""

import re

import numpy as np
import pandas as pd

from gatework.io.cells import tidied
from gatework.io.headings import period_headings
from gatework.io.roles import find_dates
from gatework.io.table import Table
from gatework.quoting import listing, quote

VALUE = "value"
_NUMBERED = re.compile(r"(\D*)(\d+)")
_FEWEST_NUMBERED = 8  # columns such as d_1, d_2 and on, to be periods and not a few measures


def unpivoted(table: Table) -> Table | None:
    """Return the other columns, one for the period and `VALUE`; or None unless the headings are periods.

    An empty cell gives no row, since a pivot table leaves out zeros as well as unknown values.
    """
    part, headings = period_headings(table.names)
    labels = {name: name for name in headings} or _numbered(table)
    others = [name for name in table.names if name not in labels]
    # Beside dates, headings such as 2001, 2002 and 2003 are the ids of series.
    if not labels or (part in ("", "year") and any(map(table.holds_dates, others))):
        return None
    if not part and find_dates(table, others):
        return None
    period = part or "step"
    if taken := [name for name in others if name in (period, VALUE)]:
        raise ValueError(f"expected a column for each period or one named {quote(taken[0])}, got both")
    values = np.column_stack([table.numbers(name) for name in labels])
    rows, columns = np.nonzero(~np.isnan(values))
    cells = table.cells[others].iloc[rows].reset_index(drop=True)
    cells[period] = tidied(pd.Series(list(labels.values()))).array.take(columns)
    cells[VALUE] = values[rows, columns]
    notes = [*table.notes, f"took the columns {listing(labels, 3)} for periods"]
    if empty := len(values) - len(np.unique(rows)):
        notes.append(f"passed over rows with no values: {empty}")
    return Table(cells, notes, table.decimal, table.separator)


def _numbered(table: Table) -> dict[str, str]:
    """The step of each of a run of numbered columns at the right, if the first column has a name for each row."""
    first = table.names[0]
    if table.holds_numbers(first) or table.holds_dates(first) or not table.cells[first].is_unique:
        return {}
    matches = [match for name in table.names[1:] if (match := _NUMBERED.fullmatch(name))]
    steps = {match[0]: match[2] for match in matches if match[1] == matches[-1][1] != "column "}
    is_run = len(steps) >= _FEWEST_NUMBERED and (np.diff(list(map(int, steps.values()))) == 1).all()
    return steps if is_run and table.names[-1] in steps else {}

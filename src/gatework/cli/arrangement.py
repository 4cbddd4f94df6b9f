"""What a row of a table is, where the user has not said: a string, a whole series, or one step of a recording."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gatework.io import Table

MANY_NUMBERED = 8  # columns such as t1, t2 and so on, from which they look like steps and not like channels


def text_columns(table: Table, offered: Sequence[str]) -> list[str]:
    """The column with the most text and any others of running text, if they outweigh the numbers.

    A name beside a series does not.
    """
    numeric = [name for name in offered if table.holds_numbers(name)]
    worded = {name: table.text(name) for name in offered if name not in numeric and not table.holds_dates(name)}
    lengths = {name: np.mean([len(cell) for cell in cells]) for name, cells in worded.items()}
    longest = max(lengths, key=lengths.__getitem__, default=None)
    if not longest or lengths[longest] <= 5 * len(numeric):
        return []
    return [name for name, cells in worded.items() if name == longest or 2 * sum(" " in c for c in cells) > len(cells)]


def rows_are_steps(table: Table, inputs: Sequence[str], label: str, has_time: bool) -> bool:
    """Whether labelled rows follow one another in time. Any one sign also occurs in tables of whole series."""
    labels = pd.Series(table.text(label))
    changes = labels != labels.shift()
    by_chance = len(labels) * (1 - np.square(labels.value_counts(normalize=True)).sum())
    labels_last = 2 * labels.nunique() < changes.sum() < by_chance / 3  # a file that is sorted by class has fewer
    values = pd.DataFrame({name: table.numbers(name).to_numpy() for name in inputs[:32]}).rank()
    within = values - values.groupby(labels).transform("mean")
    values_continue = len(labels) > 30 and (within.diff().var() < within.var()).mean() > 0.5  # a correlation over 1/2
    stems = pd.Series([re.sub(r"\d+", "0", name) for name in inputs]).value_counts()
    names_differ = stems.max() < MANY_NUMBERED
    return sum(map(bool, (has_time, labels_last, values_continue, names_differ))) >= 2

"""From a file to what an estimator takes."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from gatework.cli.columns import Columns, likely_target
from gatework.cli.output import note
from gatework.cli.readers import Table, read_conllu, read_table, read_text, read_ts, read_ucr
from gatework.cli.readers.cells import mostly
from gatework.cli.readers.text import quote
from gatework.estimators.text.spelling import split_words

NUMBER = re.compile(r"(?i)\W*(\d[\W\de]*|nan\W*)")  # loosely, so that the UCR reader can name a bad one


@dataclass(frozen=True)
class Examples:
    """Sequences with their names, and their targets if those were asked for."""

    x: list[Any]
    y: Any = None
    names: list[Any] = field(default_factory=list)
    columns: Columns | None = None  # for a table

    def part(self, rows: Any) -> "Examples":
        """Some of the examples."""
        y = [self.y[row] for row in rows]
        return Examples([self.x[row] for row in rows], np.array(y) if isinstance(self.y, np.ndarray) else y)


@dataclass(frozen=True)
class Source:
    """A file, and what the user said about how to read it."""

    path: Path
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    dayfirst: bool | None = None

    def text(self) -> str:
        """The file as plain text."""
        return read_text(self.path, self.encoding)

    def sentences(self, tag_field: str | None = None) -> Examples:
        """CoNLL-U, or else plain text with a sentence on each line, which has no tags."""
        text = self.text()
        if self.path.suffix.lower() in (".conllu", ".conll") or re.search(r"(?m)^1(\t.*){9}", text):
            return Examples(*read_conllu(self.path, target=tag_field, encoding=self.encoding))
        return Examples([split_words(line) for line in text.split("\n") if line.strip()])

    def sequences(self, columns: Columns, target: type[str] | type[float] | None = None) -> Examples:
        """Series or strings, with labels if `target` is str, and with values if it is float."""
        suffix = self.path.suffix.lower()
        if suffix == ".txt" and columns.arrangement == "text" and target is None:
            lines = self.text().removesuffix("\n").split("\n")
            return Examples(lines, names=list(range(1, len(lines) + 1)))
        may_be_ucr = suffix in (".tsv", ".txt") and not (
            columns.inputs or columns.targets or columns.arrangement == "long"
        )
        if suffix == ".ts" or (may_be_ucr and self._is_ucr()):
            x, y = read_ts(self.path, encoding=self.encoding) if suffix == ".ts" else self._ucr()
            if target and y is None:
                raise ValueError(f"expected labels in {str(self.path)!r}, got series alone")
            labels = y if y is None or target is None else _as_type(y, target)
            return Examples(x, labels, list(range(1, len(x) + 1)))
        table = read_table(self.path, encoding=self.encoding, decimal=self.decimal, sheet=self.sheet)
        if may_be_ucr and table.names[2:3] == ["column 3"] and all(map(table.holds_numbers, table.names[1:])):
            raise ValueError("expected a UCR file to begin with its first series: remove the lines above that")
        if target and not columns.targets:
            columns = replace(columns, targets=[likely_target(table)])
        if target or not columns.inputs:
            columns = columns.completed(table)
        x, names, rows = columns.read(table, self.dayfirst)
        y = _targets(table, columns, rows, target) if target else None
        note(*table.notes, str(columns))
        return Examples(x, y, names, columns)

    def _ucr(self) -> tuple[list[Any], Any]:
        x, y = read_ucr(self.path, encoding=self.encoding)
        note(f"each line is a label, such as {quote(y[0])}, and then a series")
        return x, y

    def _is_ucr(self) -> bool:
        """The UCR archive's files have no header: each line is a label and then numbers."""
        return mostly(NUMBER, re.split(r"[\t ,;]+", self.text().lstrip().partition("\n")[0].strip())[1:])


def _as_type(labels: Any, target: type) -> Any:
    try:
        return labels.astype(target)
    except ValueError:
        raise ValueError(
            f"expected numbers to predict, got labels such as {quote(labels[0])}: train a classifier"
        ) from None


def _targets(table: Table, columns: Columns, rows: list[Any], target: type) -> Any:
    """A label or values for each sequence; or a signal for each, if the values change from step to step."""
    if target is str:
        if len(columns.targets) > 1:
            raise ValueError(f"expected one column in --target, got {len(columns.targets)}")
        labels = table.labels(columns.targets[0]).astype(str).to_numpy(str)
        if len(set(labels)) > max(20, 0.8 * len(labels)):
            raise ValueError(
                f"expected classes in {quote(columns.targets[0])}, but nearly every row differs: see --target"
            )
        for own in rows:
            if len(others := own[labels[own] != labels[own[0]]]):
                first, other = quote(labels[own[0]]), quote(labels[others[0]])
                row = table.cells.index[others[0]]
                raise ValueError(f"row {row}: expected one label for a whole series, got {first} and then {other}")
        return labels[[own[0] for own in rows]]
    values = np.column_stack([table.numbers(name) for name in columns.targets])
    signals = [values[own] for own in rows]
    lowest, highest = (np.array([pick.reduce(each) for each in signals]) for pick in (np.fmin, np.fmax))  # without NaN
    if columns.arrangement == "long" and (len(rows) == 1 or (lowest < highest).any()):
        return signals
    if (empty := np.isnan(lowest).any(1)).any():
        raise ValueError(f"row {table.cells.index[rows[empty.argmax()][0]]}: expected a target, got an empty cell")
    return lowest

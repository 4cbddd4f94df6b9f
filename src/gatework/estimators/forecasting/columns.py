"""The roles of a table's columns, and their contents as numbers."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd

from gatework.estimators.forecasting.series import Values
from gatework.estimators.forecasting.times import Ints
from gatework.quoting import listing

MOST_LEVELS = 200  # of a covariate that is text
JOINT = " | "  # between the parts of an id that several columns give


@dataclass(frozen=True)
class Columns:
    """The names of a table's columns by role. `levels` lists the values of each known column that is text."""

    time: Any = None
    target: list[Any] = field(default_factory=list)
    series: Any = None  # a name, or a list of several
    known: list[Any] = field(default_factory=list)
    levels: list[list[str] | None] = field(default_factory=list)

    @classmethod
    def named(cls, time: Any = None, target: Any = None, series: Any = None, known: Any = None) -> Self:
        """From the arguments of `fit`, where one name stands for a list of one."""
        keys = _listed(series)
        return cls(time, _listed(target), keys if len(keys) > 1 else next(iter(keys), None), _listed(known))

    @property
    def keys(self) -> list[Any]:
        """The columns that tell series apart."""
        return _listed(self.series)

    def kept_for(self, data: Any) -> Self:
        """These fitted roles, as far as they apply to new data, which may come in another form."""
        frame = nw.from_native(data, pass_through=True)
        if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
            if self.known:
                raise ValueError(f"expected a table with the columns {listing(self.known)}, got {type(data).__name__}")
            return type(self)()
        names = {*frame.collect_schema(), *(data.index.names if isinstance(data, pd.DataFrame) else ())}
        time = self.time if self.time in names else None
        # With times, several series that lack their ids would show as duplicates. Without, they would merge.
        series = self.series if names.intersection(self.keys) or time is None else None
        return replace(self, time=time, series=series, target=[name for name in self.target if name in names])

    def completed(self, table: pd.DataFrame) -> Self:
        """Check the names against a table, and find the time and the targets if they were not named."""
        roles = {"time": _listed(self.time), "target": self.target, "series": self.keys, "known": self.known}
        named = [name for names in roles.values() for name in names]
        for role, names in roles.items():
            require_columns(table, names, role)
        if len(set(named)) < len(named):
            raise ValueError(f"expected each column in one role, got {max(named, key=named.count)!r} twice")
        free = table.dtypes.drop(named)
        time = self.time if self.time is not None else find_time(table, list(free.index))
        numeric = [name for name, dtype in free.items() if dtype.kind in "biuf" and name != time]
        target = self.target or numeric
        others = [name for name in free.index if name != time and name not in numeric]
        if not target or (others and time is None and not self.target):
            remedy = "name the columns with target=, time= and series="
            raise ValueError(f"expected columns of numbers to forecast, got {listing(others)}: {remedy}")
        levels = self.levels or [_levels(table[name]) for name in self.known]
        return replace(self, time=time, target=target, levels=levels)

    def owners(self, table: pd.DataFrame) -> tuple[Ints, list[Any]]:
        """The number of each row's series, and their ids in order of appearance."""
        if not self.keys:
            return np.zeros(len(table), np.int64), [None]
        for name in self.keys:
            if empty := table[name].isna().sum():
                raise ValueError(f"expected a series in every row of {name!r}, got {empty} empty")
        if len(self.keys) == 1:
            owners, ids = pd.factorize(table[self.series])
            return owners, [plain(id_) for id_ in ids.tolist()]
        owners = table[self.keys].groupby(self.keys, sort=False, observed=True).ngroup().to_numpy()
        ids = pd.Index(map(JOINT.join, table[self.keys].drop_duplicates().astype(str).to_numpy()))
        if ids.has_duplicates:
            raise ValueError(f"expected an id for each series, got {ids[ids.duplicated()][0]!r} for two")
        return owners, ids.tolist()

    def covariates(self, table: pd.DataFrame) -> Values:
        """The known columns as numbers (row, covariate). Text becomes a 0 or 1 for each level but the commonest."""
        parts = [np.empty((len(table), 0))]
        for name, levels in zip(self.known, self.levels, strict=True):
            if levels is None:
                parts.append(numbers(table, [name]))
                continue
            text = _text(table[name])
            codes = pd.Index(levels).get_indexer(text)
            if (codes < 0).any():
                raise ValueError(f"expected one of {listing(levels)} in {name!r}, got {text[codes < 0].iloc[0]!r}")
            parts.append(np.eye(len(levels))[codes, 1:])
        return np.hstack(parts)


def find_time(table: pd.DataFrame, names: list[Any]) -> Any:
    """The name of the one column of dates among some, or None."""
    dates = [name for name in names if holds_dates(table[name])]
    if len(dates) > 1:
        raise ValueError(f"cannot tell which of {listing(dates)} is the time; name it with time=")
    return next(iter(dates), None)


def require_columns(table: pd.DataFrame, names: list[Any], role: str) -> None:
    """Refuse names that the table lacks."""
    if absent := [name for name in names if name not in table]:
        raise ValueError(f"expected the {role} column {absent[0]!r}, got the columns {listing(list(table.columns))}")


def numbers(table: pd.DataFrame, names: list[Any]) -> Values:
    """Columns as floats (row, column), with NaN for missing values."""
    part = table[names]
    for name in [name for name, dtype in part.dtypes.items() if dtype.kind not in "biuf"]:
        converted = pd.to_numeric(part[name].astype(object), errors="coerce")
        if (wrong := converted.isna() & part[name].notna()).any():
            raise ValueError(f"expected numbers in {name!r}, got {part[name][wrong].iloc[0]!r}")
        part = part.copy()
        part[name] = converted
    values: Values = part.to_numpy(float, na_value=np.nan)
    if (infinite := np.isinf(values).any(0)).any():
        raise ValueError(f"expected finite numbers or NaN in {names[infinite.argmax()]!r}, got infinity")
    return values


def holds_dates(column: pd.Series | pd.Index) -> bool:
    """Whether a column has datetimes or Periods, or begins with text that looks like dates."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.PeriodDtype):
        return column.dtype.kind in "MO"
    return bool(pd.Index(column.array[:20]).astype(str).str.match(r"\d{4}-\d\d$|\d+[-/.]\d\d?[-/.]\d\d").all())


def plain(label: Any) -> Any:
    """A label as a file can hold it."""
    return label if isinstance(label, str | int | float) else str(label)


def _levels(column: pd.Series) -> list[str] | None:
    if column.dtype.kind in "biuf" or pd.api.types.infer_dtype(column) in ("boolean", "decimal", "floating"):
        return None
    levels = list(_text(column).value_counts().index)
    if len(levels) > MOST_LEVELS:
        raise ValueError(f"expected numbers or at most {MOST_LEVELS} labels in {column.name!r}, got {len(levels)}")
    return levels


def _text(column: pd.Series) -> pd.Series:
    """An empty cell is a label too, as in a column that names the holidays."""
    return column.astype(str).where(column.notna(), "")


def _listed(names: Any) -> list[Any]:
    return [] if names is None else list(names) if pd.api.types.is_list_like(names) else [names]

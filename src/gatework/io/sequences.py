"""Collections of labelled series: the .ts format of aeon and sktime, and the UCR archive's .tsv."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatework.io.cells import MISSING, mostly
from gatework.io.layout import USUAL_NAME, numbers_columns
from gatework.io.numbers import NUMBER
from gatework.io.text import read_text
from gatework.quoting import listing, quote

Values = NDArray[np.float64]


def read_ts(path: str | Path, *, encoding: str | None = None) -> tuple[list[Values], NDArray[Any] | None]:
    """Return a .ts file's cases, each (time, channels) with NaN where a value is missing, and its labels.

    The labels are strings under @classLabel, floats under @targetLabel and None under neither.
    """
    lines = _lines(path, encoding)
    header = _ts_header(lines)
    flags = {name for name, words in header.items() if words and words[0].lower() == "true"}
    if "timestamps" in flags:
        raise ValueError("expected evenly spaced values, got a .ts file with '@timeStamps true'")
    labelled = bool(flags & {"classlabel", "targetlabel"})
    classes = {name.lower() for name in header.get("classlabel", [])[1:]}  # aeon folds their case
    cases: list[Values] = []
    labels: list[Any] = []
    for number, line in lines:
        channels = line.split(":")
        if labelled:
            label = channels.pop().strip()
            if not channels or label in ("", "?", "NaN"):
                raise ValueError(f"line {number}: expected values, a colon and a label, got {quote(line)}")
            if classes and label.lower() not in classes:
                raise ValueError(
                    f"line {number}: expected a label among {listing(sorted(classes))}, got {quote(label)}"
                )
            labels.append(label if "classlabel" in flags else _number(label, number))
        if cases and len(channels) != cases[0].shape[1]:
            raise ValueError(f"line {number}: expected {cases[0].shape[1]} channels, got {len(channels)}")
        cases.append(_case([channel.split(",") for channel in channels], number))
    if not cases:
        raise ValueError(f"expected series after @data in {str(path)!r}, got none")
    return cases, np.array(labels) if labelled else None


def read_ucr(
    path: str | Path, *, labelled: bool = True, encoding: str | None = None
) -> tuple[list[Values], NDArray[np.str_] | None]:
    """Return a UCR file's cases, each (time, 1), and if it is `labelled`, the first field of each line."""
    cases, labels = [], []
    for number, line in _lines(path, encoding):
        fields = _ucr_fields(line)
        if labelled:
            if not (label := fields.pop(0).strip()):
                raise ValueError(f"line {number}: expected a label in the first field, got none")
            labels.append(_ucr_label(label))
        cases.append(_case([fields], number))
    if not cases:
        raise ValueError(f"expected series in {str(path)!r}, got none")
    return cases, np.array(labels) if labelled else None


def begins_as_ucr(path: str | Path, *, encoding: str | None = None) -> bool:
    """Tell a UCR file from a table: it has no header, so its first line is a label and then numbers."""
    _, line = next(_lines(path, encoding), (0, ""))
    fields = _ucr_fields(line)
    is_header = USUAL_NAME.fullmatch(fields[0]) or numbers_columns(fields)
    return not is_header and mostly(NUMBER, [field for field in fields[1:] if not MISSING.fullmatch(field.strip())])


def _ucr_fields(line: str) -> list[str]:
    return re.split("\t" if "\t" in line else " *[,;] *| +", line.replace('"', ""))


def _ucr_label(label: str) -> str:
    """Spell class 1 as "1", also where a file has 1.0 or 1.0000000e+00."""
    is_float = re.fullmatch(r"-?\d+\.\d+(e[-+]\d+)?", label)
    return f"{float(label):.15g}" if is_float else label


def _lines(path: str | Path, encoding: str | None) -> Iterator[tuple[int, str]]:
    """Yield the numbered lines that are neither blank nor comments."""
    for number, line in enumerate(read_text(path, encoding).split("\n"), 1):
        if line.strip() and not line.lstrip().startswith(("#", "%")):
            yield number, line.rstrip().lstrip(" ")


def _ts_header(lines: Iterator[tuple[int, str]]) -> dict[str, list[str]]:
    header: dict[str, list[str]] = {}
    for number, line in lines:
        name, *words = line.lower().split()
        if name == "@data":
            return header
        if not name.startswith("@"):
            raise ValueError(f"line {number}: expected a .ts header line such as @data, got {quote(line)}")
        header[name[1:]] = words
    raise ValueError("expected a line '@data' in a .ts file, got none")


def _case(channels: list[list[str]], line: int) -> Values:
    """Stack the channels, without the trailing NaN that pads a short case to the file's length."""
    case = np.full((max(map(len, channels)), len(channels)), np.nan)
    for column, fields in zip(case.T, channels, strict=True):
        column[: len(fields)] = [_number(field, line) for field in fields]
    observed = np.flatnonzero(~np.isnan(case).all(axis=1))
    if not observed.size:
        raise ValueError(f"line {line}: expected a series of numbers, got no values")
    return case[: observed[-1] + 1]


def _number(field: str, line: int) -> float:
    try:
        value = float(field)
    except ValueError:
        value = np.nan if MISSING.fullmatch(field.strip()) else np.inf
    if abs(value) == np.inf:
        raise ValueError(f"line {line}: expected a finite number, got {quote(field)}")
    return value

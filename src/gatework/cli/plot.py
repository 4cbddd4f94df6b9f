"""The picture of a forecast: a panel for each series, with its recent history and the intervals."""

import io
import math
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from gatework.cli.output import note, printable
from gatework.estimators.forecasting.panel import Panel
from gatework.files import write_atomically

MOST_PANELS = 12
HISTORY, FORECAST, ACTUAL = "#333333", "#1f6fb4", "#d9730d"


def plot_forecast(history: Panel, result: pd.DataFrame, path: Path, actual: pd.Series | None = None) -> None:
    """Draw the first series of a forecast in a file. `actual` is what followed a single series, by time."""
    shown, horizon = history.series[:MOST_PANELS], len(result) // len(history.series)
    columns = 1 if len(shown) <= 3 else 2
    rows = math.ceil(len(shown) / columns)
    figure = Figure(figsize=(7 + 3 * columns, 2.2 + 2.3 * rows), dpi=130, layout="constrained")
    for i, series in enumerate(shown):
        axes = figure.add_subplot(rows, columns, i + 1)
        values = series.values[-max(6 * horizon, 60) :]
        times = history.calendar.shifted(history.last[[i] * len(values)], np.arange(1 - len(values), 1))
        _draw_series(axes, pd.Series(values, _drawable(times)), result.iloc[i * horizon : (i + 1) * horizon])
        axes.set_title(printable(series.name)[:80], loc="left", fontweight="bold", parse_math=False)
    if actual is not None:
        figure.axes[0].plot(actual, color=ACTUAL, linewidth=1.2, label="what happened")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # one for each letter, which the picture shows anyway
        figure.savefig(picture, format=path.suffix[1:].lower())
    write_atomically(path, picture.getvalue())
    if len(history.series) > MOST_PANELS:
        note(f"the plot shows the first {MOST_PANELS} of {len(history.series):,} series")


def _draw_series(axes: Axes, past: pd.Series, forecast: pd.DataFrame) -> None:
    # Each line and band starts at the last value, so that even one step has a shape.
    times = past.index[-1:].append(_drawable(pd.Index(forecast["time"])))
    bands = {name: np.append(past.iloc[-1], forecast[name]) for name in forecast.columns[-5:]}
    axes.plot(past.dropna(), color=HISTORY, linewidth=1.2, label="history")
    axes.plot(times, bands["forecast"], color=FORECAST, linewidth=1.8, label="forecast")
    for n, alpha in ((80, 0.25), (95, 0.12)):
        axes.fill_between(
            times, bands[f"lo{n}"], bands[f"hi{n}"], color=FORECAST, alpha=alpha, lw=0, label=f"{n}% interval"
        )
    if isinstance(times, pd.DatetimeIndex):
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=9))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    axes.margins(x=0.01)


def _drawable(times: pd.Index) -> pd.Index:
    """Times as the local clock shows them."""
    if isinstance(times, pd.PeriodIndex):
        return times.to_timestamp()
    return times.tz_localize(None) if isinstance(times, pd.DatetimeIndex) else times

"""`gatework forecast`, and `gatework predict` for a saved forecaster."""

from __future__ import annotations

from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from gatework.cli.options import (
    CellName,
    DataFile,
    DayFirst,
    Decimal,
    Encoding,
    MaxSeconds,
    Output,
    Seed,
    Sheet,
    check_destination,
    halved,
)
from gatework.cli.output import note, shows_progress, write_table

if TYPE_CHECKING:
    import pandas as pd

    from gatework.estimators.forecasting.forecaster import Forecaster

PLOT_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
MANY_VALUES = 10_000  # from which one held-out window says enough, and three would be slow

Plot = Annotated[Path | None, Option(help="Draw the forecast in this .png, .svg or .pdf file.", metavar="FILE")]


def forecast(
    file: DataFile,
    horizon: Annotated[int, Option(help="How many steps to forecast.", min=1, metavar="N")] = 12,
    time: Annotated[str | None, Option(help="The column of dates, or DATE,CLOCK.", metavar="COL")] = None,
    target: Annotated[list[str] | None, Option(help="A column to forecast. Repeat for more.", metavar="COL")] = None,
    series: Annotated[str | None, Option(help="The column that tells series apart.", metavar="COL")] = None,
    known: Annotated[
        list[str] | None,
        Option(help="A column known in advance; its future is in rows with no target. Repeat for more.", metavar="COL"),
    ] = None,
    output: Output = None,
    plot: Plot = None,
    save: Annotated[Path | None, Option(help="Keep the model for `gatework predict`.", metavar="FILE")] = None,
    dayfirst: DayFirst = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    cell: CellName = None,
    max_seconds: MaxSeconds = None,
    seed: Seed = 0,
) -> None:
    """Forecast the series in a CSV, Excel or Parquet file, with 80% and 95% intervals."""
    destinations = [path for path in (output, plot, save) if path]
    for path in destinations:
        check_destination(path, file)
    if len({path.resolve() for path in destinations}) < len(destinations):
        raise ValueError("expected --output, --plot and --save to name different files")
    check_plot(plot)

    from gatework.cli.readers import read_table, select_history
    from gatework.estimators.forecasting.forecaster import Forecaster

    table = read_table(file, encoding=encoding, decimal=decimal, sheet=sheet)
    history = select_history(table, time=time, target=target or (), series=series, known=known or (), dayfirst=dayfirst)
    note(*history.notes)
    budget = halved(max_seconds)  # half is for the held-out check
    forecaster = Forecaster(horizon, cell=cell, random_state=seed, max_seconds=budget, progress=shows_progress())
    forecaster.fit(history.frame, time=history.time, target=history.target, series=history.series, known=history.known)
    result = forecaster.predict()
    if save:
        forecaster.save(save)
    if plot:
        draw_plot(forecaster, result, plot)
    note(_held_out_check(forecaster, history.frame))
    write_forecast(result, output)


def predict_from_file(
    forecaster: Forecaster,
    file: Path,
    *,
    output: Path | None,
    encoding: str | None,
    decimal: str | None,
    sheet: str | None,
    dayfirst: bool | None,
    time: str | None = None,
    series: str | None = None,
) -> None:
    """Continue the history in a file with a fitted Forecaster, and write the forecast."""
    from gatework.cli.readers import read_table, select_history

    table, fitted = read_table(file, encoding=encoding, decimal=decimal, sheet=sheet), forecaster.history_.columns

    def if_present(name: object) -> str | None:
        text = str(name)
        return text if name is not None and (table.has(text) or all(map(table.has, text.split(",")))) else None

    history = select_history(
        table,
        time=time or if_present(fitted.time),
        target=list(filter(None, map(if_present, fitted.target))),
        series=series or if_present(fitted.series),
        known=list(map(str, fitted.known)),
        dayfirst=dayfirst,
    )
    note(*history.notes)
    as_fitted = {str(name).casefold(): name for name in (*fitted.target, *fitted.known)}
    frame = history.frame.rename(columns=lambda name: as_fitted.get(name.casefold(), name))
    result = forecaster.predict(frame, time=history.time, series=history.series)
    write_forecast(result, output)


def check_plot(path: Path | None) -> None:
    """Refuse, before any long work, a kind of picture that cannot be drawn."""
    if path and path.suffix.lower() not in PLOT_FORMATS:
        raise ValueError(f"expected --plot to end in one of {', '.join(PLOT_FORMATS)}, got {str(path)!r}")


def draw_plot(forecaster: Forecaster, result: pd.DataFrame, path: Path, actual: pd.Series | None = None) -> None:
    """Draw a forecast after the history that it continues."""
    from gatework.cli.plot import MOST_PANELS, plot_forecast

    plot_forecast(forecaster.history_, result, path, actual)
    if (count := len(forecaster.history_.series)) > MOST_PANELS:
        note(f"the plot shows the first {MOST_PANELS} of {count:,} series")


def write_forecast(result: pd.DataFrame, output: Path | None) -> None:
    """Write a forecast's rows. Times that all fall at midnight are written as dates."""
    spelled = result.assign(time=result["time"].astype(str)) if result["time"].dtype.kind == "M" else result
    write_table(list(spelled.columns), spelled.itertuples(index=False), output)


def verdict(rows: pd.DataFrame) -> str:
    """One line on the rows of a detailed backtest: the error beside seasonal naive's, and the intervals' coverage."""
    from gatework.estimators.forecasting.backtest import summarise

    scores = summarise(rows.assign(window=1)).iloc[0]
    measure = "mase" if rows["scale"].notna().any() else "mae"  # a series that never changed has no scale
    error, naive, season = scores[measure], scores[f"seasonal_naive_{measure}"], int(scores["season"])
    baseline = f"seasonal naive (repeating the last {'value' if season == 1 else f'{season} values'})"
    if naive:
        change = error / naive - 1
        comparison = f"the error was {abs(change):.0%} {'higher' if change > 0 else 'lower'} than that of {baseline}"
    else:
        comparison = f"{baseline} was exact, and the model was {'not' if error > 1e-9 else 'too'}"
    coverage = f"the 80% and 95% intervals held {scores['coverage80']:.0%} and {scores['coverage95']:.0%}"
    return f"on {len(rows):,} held-out values {comparison}; {coverage}"


def _held_out_check(forecaster: Forecaster, frame: pd.DataFrame) -> str:
    """Refit without the latest values, keeping at least half of the history, and say how that forecast them."""
    from gatework.estimators.forecasting.backtest import TooShortError

    columns = forecaster.history_.columns
    observed = frame[columns.target].notna()
    longest = (
        frame[columns.series][observed.any(axis=1)].value_counts().max() if columns.series else observed.sum().max()
    )
    spare = max(1, int(longest) // 2)
    horizon = min(forecaster.horizon, spare)
    windows = 1 if observed.sum().sum() > MANY_VALUES else min(3, spare // horizon)
    budget = forecaster.max_seconds and forecaster.max_seconds / windows
    checker = copy(forecaster).set_params(horizon=horizon, max_seconds=budget)
    checker.progress &= windows == 1  # only a long wait deserves another bar
    try:
        return verdict(checker.backtest(frame, windows, detail=True))
    except TooShortError:
        return "the history is too short to compare the model with seasonal naive on held-out values"

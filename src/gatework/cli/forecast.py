"""`gatework forecast`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gatework.cli.options import (
    CellName,
    DataFile,
    DayFirst,
    Decimal,
    Encoding,
    MaxSeconds,
    Output,
    Plot,
    Seed,
    Sheet,
    check_destination,
    check_plot,
    halved,
)
from gatework.cli.output import note, shows_progress, write_table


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
    """Forecast the series in a CSV, Excel or Parquet file.

    Each value comes with 80% and 95% intervals.
    """
    destinations = [path for path in (output, plot, save) if path]
    for path in destinations:
        check_destination(path, file)
    if len({path.resolve() for path in destinations}) < len(destinations):
        raise ValueError("expected --output, --plot and --save to name different files")
    check_plot(plot)

    from gatework.cli.predictions import forecast_rows
    from gatework.cli.verdict import held_out_check
    from gatework.estimators.forecasting.forecaster import Forecaster
    from gatework.io import open_table, select_history

    table = open_table(file, encoding=encoding, decimal=decimal, sheet=sheet)
    history = select_history(table, time=time, target=target or (), series=series, known=known or (), dayfirst=dayfirst)
    note(*history.notes)
    budget = halved(max_seconds)  # half is for the held-out check
    forecaster = Forecaster(horizon, cell=cell, random_state=seed, max_seconds=budget, progress=shows_progress())
    forecaster.fit(history.frame, time=history.time, target=history.target, series=history.series, known=history.known)
    result = forecaster.predict()
    if save:
        forecaster.save(save)
    if plot:
        from gatework.cli.plot import plot_forecast

        plot_forecast(forecaster.history_, result, plot)
    note(held_out_check(forecaster, history.frame))
    write_table(*forecast_rows(result), output)

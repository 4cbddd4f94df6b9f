"""`gatework forecast`."""

from pathlib import Path
from typing import Annotated, Literal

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
    horizon: Annotated[
        int | None, Option(help="How many steps to forecast: 12, or as many as --known has.", min=1, metavar="N")
    ] = None,
    time: Annotated[str | None, Option(help="The column of dates, DATE,CLOCK, or none.", metavar="COL")] = None,
    target: Annotated[list[str] | None, Option(help="A column to forecast. Repeat for more.", metavar="COL")] = None,
    series: Annotated[
        list[str] | None, Option(help="A column that tells series apart. Repeat for more.", metavar="COL")
    ] = None,
    known: Annotated[
        list[str] | None,
        Option(help="A column known in advance; its future is in rows with no target. Repeat for more.", metavar="COL"),
    ] = None,
    every: Annotated[
        Literal["hour", "day", "week", "month", "quarter", "year"] | None,
        Option(help="Add the rows up for each such period, as a log of sales needs."),
    ] = None,
    aggregate: Annotated[Literal["sum", "mean"], Option(help="How --every combines the rows of a period.")] = "sum",
    absent: Annotated[Literal["zero", "missing"] | None, Option(help="What a date with no row means.")] = None,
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
    """Forecast the series in a CSV file, a spreadsheet, JSON Lines or Parquet.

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
    from gatework.estimators.forecasting.columns import Columns
    from gatework.estimators.forecasting.forecaster import Forecaster
    from gatework.estimators.forecasting.periods import Spacing
    from gatework.estimators.forecasting.reading import read_panel
    from gatework.io import open_table, select_history

    table = open_table(file, encoding=encoding, decimal=decimal, sheet=sheet)
    history = select_history(
        table,
        time=time,
        target=target or (),
        series=series,
        known=known or (),
        dayfirst=dayfirst,
        is_log=bool(every),
    )
    note(*history.notes)
    roles = Columns.named(history.time, history.target, history.series, history.known)
    panel = read_panel(history.frame, roles, Spacing(every, aggregate, absent))
    note(*panel.notes)
    forecaster = Forecaster(
        horizon or panel.steps_known() or 12,
        every=every,
        aggregate=aggregate,
        absent=absent,
        cell=cell,
        random_state=seed,
        max_seconds=halved(max_seconds),  # half is for the held-out check
        progress=shows_progress(),
    )
    forecaster.fit(history.frame, time=history.time, target=history.target, series=history.series, known=history.known)
    result = forecaster.predict()
    if save:
        forecaster.save(save)
    if plot:
        from gatework.cli.plot import plot_forecast

        plot_forecast(forecaster.history_, result, plot)
    note(held_out_check(forecaster, history.frame, panel))
    write_table(*forecast_rows(result), output)

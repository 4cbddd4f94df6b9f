"""`gatework predict`."""

from typing import Annotated

from typer import Option

import gatework as gw
from gatework.cli.options import (
    DataFile,
    DayFirst,
    Decimal,
    Encoding,
    Inputs,
    ModelFile,
    Output,
    Quantiles,
    Series,
    Sheet,
    Time,
    check_destination,
    read_quantiles,
)
from gatework.cli.output import write_table


def predict(
    model_file: ModelFile,
    file: DataFile,
    output: Output = None,
    inputs: Inputs = None,
    target: Annotated[str | None, Option(help="For a forecaster: the column to forecast.", metavar="COL")] = None,
    series: Series = None,
    time: Time = None,
    labelled: Annotated[
        bool | None, Option("--labelled/--unlabelled", help="Read a UCR file, with or without labels.")
    ] = None,
    spans: Annotated[bool, Option("--spans", help="For a tagger: a row for each span, and not each word.")] = False,
    quantiles: Quantiles = None,
    best: Annotated[int, Option(min=1, help="For a translator: a row for each of the N likeliest.", metavar="N")] = 1,
    encoding: Encoding = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    dayfirst: DayFirst = None,
) -> None:
    """Apply a saved model to a file."""
    check_destination(output, model_file, file)
    model = gw.load(model_file)

    from gatework.cli.columns import Columns
    from gatework.cli.predictions import predictions
    from gatework.cli.source import Source

    source = Source(file, encoding, decimal, sheet, dayfirst, labelled)
    named = Columns(None, inputs or (), [target] if target else (), ",".join(series or ()) or None, time)
    write_table(*predictions(model, source, named, spans, read_quantiles(quantiles), best), output)

"""Forecasts with no more digits than their data and their doubt warrant."""

import numpy as np
import pandas as pd

DIGITS_OF_DOUBT = 4  # that the width of the 80% interval keeps
MOST_DIGITS = 10  # of a value that is exact


def decimals(forecast: pd.DataFrame) -> pd.Series:
    """How many decimals each row of a forecast gets. Those of one series are alike, and whole units are never lost."""
    keys = [forecast[name] for name in ("series", "target") if name in forecast]
    width = (forecast["hi80"] - forecast["lo80"]).groupby(keys).transform("mean")
    size = forecast[["lo95", "hi95"]].abs().max(axis=1).groupby(keys).transform("max")
    finest = np.maximum(width * 10.0**-DIGITS_OF_DOUBT, size * 10.0**-MOST_DIGITS)
    return (-np.ceil(np.log10(finest.mask(finest == 0, 1)))).clip(lower=0).astype(int)


def rounded(table: pd.DataFrame, places: pd.Series) -> pd.DataFrame:
    """A table whose numbers after the column `time` have so many decimals in each row."""
    table = table.copy()
    for name in table.columns[table.columns.get_loc("time") + 1 :]:
        table[name] = [round(value, count) + 0.0 for value, count in zip(table[name], places, strict=True)]  # no -0
    return table


def rounded_parts(parts: pd.DataFrame, forecast: pd.DataFrame) -> pd.DataFrame:
    """The parts of a forecast. The trend takes up the rounding, so that they add up to the written forecast."""
    places = decimals(forecast)
    parts = rounded(parts, places)
    parts["trend"] += rounded(forecast, places)["forecast"] - parts.loc[:, "trend":].sum(axis=1)
    return rounded(parts, places)

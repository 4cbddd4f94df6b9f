"""`gatework forecast`."""

from pathlib import Path
from typing import Any


def forecast() -> None:
    """Forecast the series in a table."""
    raise ValueError("this command is not available yet")


def predict_from_file(
    forecaster: Any,
    file: Path,
    *,
    output: Path | None,
    encoding: str | None,
    decimal: str | None,
    sheet: str | None,
    dayfirst: bool | None,
) -> None:
    """Continue the history in a file with a fitted Forecaster, and write the forecast."""
    raise ValueError("this command is not available yet")

"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DataFile = Annotated[Path, Argument(metavar="FILE", help="The data.", show_default=False)]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model that was saved earlier.", show_default=False)]

Encoding = Annotated[str | None, Option(help="The file's text encoding, if it is detected wrongly.", metavar="NAME")]
Decimal = Annotated[str | None, Option(help="The decimal mark, . or , if the file leaves doubt.", metavar="MARK")]
Sheet = Annotated[str | None, Option(help="The sheet to read, if not the largest.", metavar="NAME")]
DayFirst = Annotated[bool | None, Option(help="Whether 03/07 is 3 July, if the file leaves doubt.")]

Inputs = Annotated[list[str] | None, Option("--input", help="A column to read; repeat it for more.", metavar="COL")]
Series = Annotated[list[str] | None, Option(help="A column that says which series a row is in.", metavar="COL")]
Time = Annotated[str | None, Option(help="The column that puts the rows in order.", metavar="COL")]

Seed = Annotated[int, Option(help="The same seed gives the same result.", min=0, max=2**32 - 1, metavar="N")]
CellName = Annotated[str | None, Option("--cell", help="A built-in cell, such as gru or lstm.", metavar="NAME")]
MaxSeconds = Annotated[float | None, Option(help="A time budget for training.", metavar="S")]
Output = Annotated[Path | None, Option(help="Write the result to this CSV file.", metavar="FILE")]
Plot = Annotated[Path | None, Option(help="Draw the forecast in this .png, .svg or .pdf file.", metavar="FILE")]
Quantiles = Annotated[str | None, Option(help="Quantiles to add to a forecast, such as 0.1,0.9.", metavar="Q,...")]

PLOT_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def halved(budget: float | None) -> float | None:
    """The budget for each of two fits. A wrong one is left for the estimator to quote."""
    return budget / 2 if budget and budget > 0 else budget


def check_destination(path: Path | None, *sources: Path) -> None:
    """Refuse, before any long work, a path that cannot be written or that would overwrite an input."""
    if path is None:
        return
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"expected the name of a file in a folder that exists, got {str(path)!r}")
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise ValueError(f"writing {str(path)!r} would overwrite an input: choose another name")


def read_quantiles(text: str | None) -> list[float]:
    """Refuse, before any long work, what is no list of levels."""
    try:
        levels = [] if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        levels = [0]
    if not all(0 < level < 1 for level in levels):
        raise ValueError(f"expected --quantiles above 0 and below 1, such as 0.1,0.9, got {text!r}")
    return levels


def check_plot(path: Path | None) -> None:
    """Refuse, before any long work, a kind of picture that cannot be drawn."""
    if path and path.suffix.lower() not in PLOT_FORMATS:
        raise ValueError(f"expected --plot to end in one of {', '.join(PLOT_FORMATS)}, got {str(path)!r}")

"""`gatework import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gatework.cli.options import check_destination
from gatework.cli.output import note


def import_(
    file: Annotated[Path, Argument(metavar="FILE", help="The .onnx file.", show_default=False)],
    output: Annotated[Path, Argument(metavar="MODEL", help="The model file to write.", show_default=False)],
    state: Annotated[
        list[str] | None,
        Option(help="In a file of one step, an input and the output that feeds it; repeat it.", metavar="IN=OUT"),
    ] = None,
    features: Annotated[
        int | None, Option(help="The size of a step's input, if the file leaves it open.", min=1, metavar="N")
    ] = None,
    constant: Annotated[
        list[str] | None, Option(help="A fixed value for an input; repeat it.", metavar="IN=NUMBER")
    ] = None,
) -> None:
    """Make a model file from an ONNX file."""
    import gatework as gw

    check_destination(output, file)
    constants = {name: _number(name, text) for name, text in _pairs("--constant", constant).items()}
    gw.from_onnx(file, state=_pairs("--state", state) or None, features=features, constants=constants).save(output)
    note(f"saved {str(output)!r}")


def _pairs(option: str, given: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given or ():
        name, equals, value = text.partition("=")
        if not equals or name in pairs:
            raise ValueError(f"expected each {option} to be a different input's name, = and a value, got {text!r}")
        pairs[name] = value
    return pairs


def _number(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"expected a number for --constant {name}, got {text!r}") from None

"""`gatework generate`."""

from itertools import chain, islice
from typing import Annotated

from typer import Option

import gatework as gw
from gatework.cli.options import ModelFile
from gatework.cli.output import printable


def generate(
    model_file: ModelFile,
    prompt: Annotated[str, Option(help="The text to continue.", metavar="TEXT")] = "",
    length: Annotated[int, Option(help="How many characters to add.", min=0, max=2**62, metavar="N")] = 500,
    temperature: Annotated[float, Option(help="Lower is more cautious.", metavar="T")] = 0.8,
    top_k: Annotated[int | None, Option(help="Draw only among this many characters.", metavar="K")] = None,
    top_p: Annotated[float | None, Option(help="Draw only within this much probability.", metavar="P")] = None,
    seed: Annotated[int | None, Option(help="Repeat a text.", min=0, max=2**32 - 1, metavar="N")] = None,
) -> None:
    """Write text with a model from `train text`."""
    model = gw.load(model_file)
    if not isinstance(model, gw.TextGenerator):
        raise ValueError(f"expected a model from `gatework train text`, got a {type(model).__name__}")
    characters = model.set_params(random_state=seed).stream(prompt, temperature, top_k=top_k, top_p=top_p)
    for text in chain([prompt], islice(characters, length), "\n"):
        print(printable(text), end="", flush=True)

"""`gatework inspect`."""

import gatework as gw
from gatework.cli.options import ModelFile
from gatework.cli.output import printable


def inspect(model_file: ModelFile) -> None:
    """Describe a saved model."""
    model = gw.load(model_file)
    lines = [repr(model)]
    if not isinstance(model, gw.Network):
        from gatework.cli.columns import Columns

        lines += [str(Columns(**model.columns_))] if hasattr(model, "columns_") else []
        lines.append(model.describe())
    print(printable("\n".join(lines)))

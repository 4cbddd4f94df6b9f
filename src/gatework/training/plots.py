"""The figure that a plot is drawn on. Matplotlib loads only when one is asked for."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gatework.files import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@contextmanager
def drawing(path: PathLike | None, width: float) -> Iterator[Figure]:
    """A figure that is saved afterwards if there is a path, and else belongs to pyplot, which can show it."""
    import matplotlib.figure
    import matplotlib.pyplot

    style = {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False, "font.size": 9}
    with matplotlib.rc_context(style):  # type: ignore[arg-type]
        new = matplotlib.pyplot.figure if path is None else matplotlib.figure.Figure
        figure = new(figsize=(width, 3.4), layout="constrained")
        yield figure
        if path is not None:
            figure.savefig(path, dpi=150)

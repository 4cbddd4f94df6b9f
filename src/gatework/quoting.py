"""Users' text as it appears in a one-line message."""

from collections.abc import Iterable
from numbers import Number


def quote(value: object) -> str:
    """Quote a value, shortened and with control characters escaped. A number needs no quotes."""
    if isinstance(value, Number):
        return str(value)
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(values: Iterable[object], most: int = 10) -> str:
    """Quote the first few values and count the rest."""
    items = list(values)
    rest = f" and {len(items) - most} more" if items[most:] else ""
    return ", ".join(map(quote, items[:most])) + rest or "none"

"""Users' text as it appears in a one-line message."""

from collections.abc import Iterable


def quote(value: object) -> str:
    """Quote a value, shortened and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(values: Iterable[object], most: int = 10) -> str:
    """Quote the first few values and count the rest."""
    items = list(values)
    return ", ".join(map(quote, items[:most])) + (f" and {len(items) - most} more" if items[most:] else "")

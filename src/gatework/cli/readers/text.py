"""Plain text, and the quoting of users' text in messages."""

from collections.abc import Iterable
from pathlib import Path


def read_text(path: str | Path, encoding: str | None = None) -> str:
    """Return a file's text with Unix line ends and no byte-order mark. The default encoding is UTF-8."""
    encoding = encoding or "utf-8"
    try:
        text = Path(path).read_text(encoding).removeprefix("\ufeff")
    except OSError as error:
        raise ValueError(f"cannot read {str(path)!r}: {error.strerror}") from None
    except LookupError:
        raise ValueError(f"expected a text encoding such as cp1252 in --encoding, got {encoding!r}") from None
    except UnicodeError:
        raise ValueError(
            f"{str(path)!r} is not {encoding} text; name its --encoding, such as cp1252 or utf-16"
        ) from None
    if not text or text.isspace():
        raise ValueError(f"{str(path)!r} is empty")
    return text


def quote(value: object) -> str:
    """Quote a user's text for a one-line message, shortened and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(values: Iterable[object], most: int = 10) -> str:
    """Quote the first few values and count the rest."""
    items = list(values)
    return ", ".join(map(quote, items[:most])) + (f" and {len(items) - most} more" if items[most:] else "")

"""Plain text."""

from pathlib import Path


def read_text(path: str | Path, encoding: str | None = None) -> str:
    """Return a file's text with Unix line ends and no byte-order mark. The default encoding is UTF-8."""
    encoding = encoding or "utf-8"
    try:
        text = Path(path).read_text(encoding).removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f"expected a text encoding such as cp1252 in --encoding, got {encoding!r}") from None
    except UnicodeError:
        raise ValueError(
            f"{str(path)!r} is not {encoding} text; name its --encoding, such as cp1252 or utf-16"
        ) from None
    if not text or text.isspace():
        raise ValueError(f"{str(path)!r} is empty")
    return text

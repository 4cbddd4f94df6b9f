"""`gatework demo`."""


def demo() -> None:
    """Show what gatework does, with no files needed."""
    raise ValueError("this command is not available yet")

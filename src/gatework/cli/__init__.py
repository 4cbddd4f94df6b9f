"""The gatework command. Each command imports what it needs when it runs, so that `--help` answers at once."""

from gatework.cli.app import main

__all__ = ["main"]

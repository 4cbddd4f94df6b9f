"""The gatework command."""

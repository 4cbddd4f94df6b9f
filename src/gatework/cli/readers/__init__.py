"""Readers for the files that the commands take. A user's mistake raises ValueError with one line."""

from gatework.cli.readers.conllu import read_conllu
from gatework.cli.readers.history import History, select_history
from gatework.cli.readers.sequences import begins_as_ucr, read_ts, read_ucr
from gatework.cli.readers.table import Table, read_table
from gatework.cli.readers.text import read_text
from gatework.cli.readers.times import read_time

__all__ = [
    "History",
    "Table",
    "begins_as_ucr",
    "read_conllu",
    "read_table",
    "read_text",
    "read_time",
    "read_ts",
    "read_ucr",
    "select_history",
]

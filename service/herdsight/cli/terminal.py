"""Results go to standard output; progress and messages go to standard error."""

import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for title in header:
        table.add_column(Text(title), overflow="fold")
    for row in rows:
        table.add_row(*(Text(escape_unprintable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def print_message(message: object) -> None:
    print("\n".join(map(escape_unprintable, str(message).split("\n"))), file=sys.stderr)


def escape_unprintable(value: object) -> str:
    """Keep control characters in a file name or tag from reaching the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(value))

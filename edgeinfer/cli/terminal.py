"""Text for people: messages on standard error, and tables."""

import re
import sys
from collections.abc import Iterable, Sequence

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """Keeps a file name or label to one line, and from steering the terminal."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], str(text))


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def show_table(
    rows: Iterable[Sequence[object]], headers: Sequence[str] = (), *, stderr: bool = False
) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(header, overflow="fold") for header in headers)
    table = Table(*columns, box=None, pad_edge=False, show_header=bool(headers))
    for row in rows:
        table.add_row(*map(printable, row))
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000  # a file or a pipe has no edge to wrap at
    console.print(table)

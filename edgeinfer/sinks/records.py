"""Results as records, in JSON Lines and CSV files."""

import csv as csv_module
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TextIO, TypeAlias

from edgeinfer.errors import InputError
from edgeinfer.steps.events import Event, Status
from edgeinfer.stream import stage
from edgeinfer.vision import Prediction

Result: TypeAlias = Prediction | Event | Status | InputError
Target: TypeAlias = str | os.PathLike[str] | TextIO | None

# Much of the world's spreadsheets cut cells at semicolons, quoted or not.
_FORMULA = re.compile(r'(?:\A(?=\s*[=+@-])|(?<=[;\t\n])(?=[ "]*[=+@-]))')


def record(result: Result) -> dict[str, Any]:
    """A result as plain data. Fields that do not apply to it are left out."""
    if isinstance(result, InputError):
        return {"source": result.source, "error": result.cause}
    fields: dict[str, Any] = {"source": result.source}
    if isinstance(result, Status):
        state = "online" if result.online else "offline"
        fields |= {"time": _iso_time(result.time), "status": state, "cause": result.cause}
    else:
        fields |= {"region": result.region, "frame": result.number}
        fields |= {"time": result.captured_at and _iso_time(result.captured_at)}
        if not result.origin.live and (seconds := result.origin.timestamp) is not None:
            fields |= {"seconds": round(seconds, 3)}  # into a video
        if isinstance(result, Event):
            fields |= {"id": result.id, "label": result.label, "previous": result.previous}
            fields |= {"score": _short(result.score)}
        else:
            fields |= {"reused": result.reused if result.origin.live or result.reused else None}
        fields["top"] = [
            {"index": guess.index, "label": guess.label, "score": _short(guess.score)}
            for guess in result.top
        ]
    return {name: value for name, value in fields.items() if value is not None}


@stage
def jsonl(target: Target = None) -> Iterator[Callable[[Result], None]]:
    """Write a line of JSON for each result: to a path, an open file, or standard output."""
    with _opened(target) as file:

        def write(result: Result) -> None:
            file.write(json.dumps(record(result)) + "\n")
            file.flush()

        yield write


@stage
def csv(target: Target = None, *, top: int = 5) -> Iterator[Callable[[Result], None]]:
    """Write a row for each result, with a pair of columns for each of the `top` best classes."""
    ranks = ["", *(f"_{rank}" for rank in range(2, top + 1))]
    guesses = [f"{column}{rank}" for rank in ranks for column in ("label", "score")]
    details = ["region", "frame", "time", "seconds", "reused", "previous", "error"]
    columns = ["source", *guesses, *details]
    with _opened(target) as file:
        writer = csv_module.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        if not (isinstance(target, str | os.PathLike) and file.tell()):
            writer.writeheader()

        def write(result: Result) -> None:
            row = record(result)
            for rank, guess in zip(ranks, row.pop("top", ()), strict=False):
                # An event has its own label, which may be "unknown".
                row = {f"label{rank}": guess["label"], f"score{rank}": guess["score"]} | row
            writer.writerow({column: _inert(value) for column, value in row.items()})
            file.flush()

        yield write


def _opened(target: Target) -> AbstractContextManager[TextIO]:
    if isinstance(target, str | os.PathLike):
        # Appending, so that a restart never wipes out earlier results.
        return Path(target).open("a", encoding="utf-8", errors="backslashreplace", newline="")
    return nullcontext(target or sys.stdout)


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = value.replace("\r", "\\r")  # which the writer leaves unquoted, to end the row
    return _FORMULA.sub("'", text)


def _iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _short(score: float) -> float:
    return float(f"{score:.6g}")

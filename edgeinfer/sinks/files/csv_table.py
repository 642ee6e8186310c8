"""The sink that writes CSV."""

import csv as csv_module
import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from edgeinfer import log
from edgeinfer.errors import ConfigError
from edgeinfer.sinks.files.csv_header import Header, end_of_torn_row, read_header
from edgeinfer.sinks.files.rows import Row, fields_of
from edgeinfer.sinks.files.target import Target, existing_file, head_of, open_target
from edgeinfer.sinks.records import is_result
from edgeinfer.stream import stage

_DETAILS = ("region", "frame", "time", "seconds", "reused", "previous", "error")
_OF_FINDINGS = ("box", "track", "id", "duration")
_RESULT_COLUMN = re.compile("|".join(["source", r"(label|score)(_\d+)?", *_DETAILS]))
# Much of the world's spreadsheets cut cells at semicolons, quoted or not.
_FORMULA = re.compile(r'(?:\A(?=\s*[=+@-])|(?<=[;\t\n])(?=[ "]*[=+@-]))')


@stage
def csv(
    target: Target = None, *, top: int = 5, found: bool = False
) -> Iterator[Callable[[Row], None]]:
    """Write a row for each result, dict or dataclass.

    A file keeps the header that it has. A new one gets the keys of the first dict or dataclass,
    or the columns of a result. A key with no column raises `ConfigError`.

    Args:
        target: A path to append to, an open file, or None for standard output. A file that holds
            something other than CSV raises `ConfigError`.
        top: For how many of a result's best classes a new file gets a label and a score column.
        found: Give a new table the columns of found things and visits, whatever its first row is.
            An open file needs this if an error may come first, since its header cannot be mended.
    """
    path = existing_file(target)
    header = read_header(path) if path else None
    with open_target(target) as file:
        table = _Table(file, existing_file(target), header, top, found)
        yield table.write
        table.finish()


class _Table:
    """A CSV file, which stays untouched until a row has proved to fit it."""

    def __init__(
        self, file: TextIO, path: Path | None, header: Header | None, top: int, found: bool
    ) -> None:
        self._file = file
        self._path = path  # unless it is a pipe, or was open already
        self._header = header
        self._has_written = False
        self._default_columns = ["source"]
        for rank in range(1, max(top, 1) + 1):
            self._default_columns += [_ranked("label", rank), _ranked("score", rank)]
        self._default_columns += _DETAILS
        self._found = found
        self._only_errors: list[dict[str, Any]] | None = None if header else []  # all its rows

    def write(self, row: Row) -> None:
        fields = fields_of(row)
        is_own_data = not is_result(row)
        is_record = not is_own_data or _is_record(fields)
        guesses = _guess_cells(fields.pop("top", ())) if is_record else {}
        if is_own_data:
            fields = {_escape_formulas(key): value for key, value in fields.items()}
        # A result gives what the file has columns for. The user's own data must arrive whole.
        needed = list(fields) if is_own_data else []
        is_finding = is_record and "box" in fields
        columns = self._result_columns(is_finding) + needed if is_record else needed

        if self._holds_only_our_header_without(columns):
            self._file.truncate(0)
            self._header = None
        elif is_finding and self._only_errors and not self._found:
            self._widen(columns, self._only_errors)
        header = self._header
        if header is None:
            header = self._start(columns)
        cells = guesses | fields  # an event has its own label, which may be "unknown"
        self._check_fit(header.columns, cells, needed)
        if self._path and not self._has_written:
            self._file.write(end_of_torn_row(self._path, header))
        self._write_row(header, cells)
        if self._only_errors is not None and cells.keys() == {"source", "error"}:
            self._only_errors.append(cells)
        else:
            self._only_errors = None

    def finish(self) -> None:
        """Even a table with no rows gets a header, since readers refuse an empty file."""
        if self._header is None:
            self._start(self._result_columns(is_finding=False))

    def _result_columns(self, is_finding: bool) -> list[str]:
        if is_finding or self._found:
            return [*self._default_columns, *_OF_FINDINGS]
        return self._default_columns

    def _holds_only_our_header_without(self, columns: list[str]) -> bool:
        """Whether `finish` left the file, after a run that had no row to take columns from."""
        if self._has_written or not self._path or set(columns) <= set(self._default_columns):
            return False
        return head_of(self._path) == ",".join(self._default_columns).encode() + b"\n"

    def _widen(self, columns: list[str], errors: list[dict[str, Any]]) -> None:
        """Start again, since errors came first and did not tell what kind of table this is."""
        if self._path is None:
            log.warning("the CSV header has no box or duration: use csv(found=True)")
            return
        self._file.truncate(0)
        header = self._start(columns)
        for cells in errors:
            self._write_row(header, cells)

    def _start(self, columns: list[str]) -> Header:
        self._header = Header(list(dict.fromkeys(columns)))
        self._write_line(self._header, self._header.columns)
        return self._header

    def _write_row(self, header: Header, cells: dict[str, Any]) -> None:
        self._write_line(header, [cell(cells.get(column)) for column in header.columns])

    def _write_line(self, header: Header, cells: Sequence[object]) -> None:
        writer = csv_module.writer(
            self._file, delimiter=header.delimiter, lineterminator=header.newline
        )
        writer.writerow(cells)
        self._has_written = True
        self._file.flush()

    def _check_fit(self, columns: list[str], cells: dict[str, Any], needed: list[str]) -> None:
        missing = [key for key in needed if key not in columns]
        if missing:
            cause = f"has no column for {missing[0]!r}"
        elif cells.keys() - columns and not _is_for_results(columns):
            cause = "is not a table of results"
        else:
            return
        name = getattr(self._file, "name", "the CSV file")
        raise ConfigError(f"{name}: {cause}; its columns are {', '.join(columns):.200}")


def _is_for_results(columns: list[str]) -> bool:
    """Users delete columns and add their own, but one shared name such as `time` proves nothing."""
    named = [name for name in columns if name]
    ours = [name for name in named if _RESULT_COLUMN.fullmatch(name)]
    if "label" in ours and len(ours) > 1:
        return True
    return bool(ours) and set(named) <= {*ours, *_OF_FINDINGS}


def _is_record(fields: dict[str, Any]) -> bool:
    """Whether a dict came from `record`, perhaps with more keys since."""
    match fields:
        case {"source": _, "top": [{"label": _, "score": _}, *_]}:
            return True
        case {"source": _, "box": _, "top": []}:
            return True
    return fields.keys() == {"source", "error"}


def _guess_cells(top: Sequence[dict[str, Any]]) -> dict[str, Any]:
    cells = {}
    for rank, guess in enumerate(top, start=1):
        cells[_ranked("label", rank)] = guess["label"]
        cells[_ranked("score", rank)] = guess["score"]
    return cells


def _ranked(column: str, rank: int) -> str:
    return column if rank == 1 else f"{column}_{rank}"


def cell(value: object) -> object:
    """A value as a spreadsheet can safely be given it."""
    if isinstance(value, list | dict):
        value = json.dumps(value)
    return _escape_formulas(value) if isinstance(value, str) else value


def _escape_formulas(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    text = text.replace("\r", "\\r")  # which the writer leaves unquoted, to end the row
    return _FORMULA.sub("'", text)

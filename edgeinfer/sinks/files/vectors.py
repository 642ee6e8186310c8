"""Writes embeddings as the rows of a .npy file, with a CSV file of where each came from."""

import csv
import io
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from edgeinfer.errors import ConfigError
from edgeinfer.filesystem import open_atomically
from edgeinfer.models.embedder import Embedding
from edgeinfer.runtime.output_file import check_destination
from edgeinfer.sinks.files.csv_table import cell

_COLUMNS = ("row", "source", "frame", "seconds", "model")
# Twice what NumPy writes, so it tells these files from other arrays. Any shape fits into it.
_HEADER_BYTES = 256
_HEADER_START = b"\x93NUMPY\x01\x00\xf6\x00{'descr': '<f4', 'fortran_order': False, 'shape': "


@dataclass(frozen=True)
class VectorFiles:
    """The .npy file at `path`, and its list. With `overwrite`, they replace whatever is there."""

    path: Path
    overwrite: bool = False

    @property
    def list_path(self) -> Path:
        """The CSV file, which has a line for each row."""
        return self.path.with_suffix(".csv")

    def check(self) -> None:
        """Raise `ConfigError` if the files cannot be written. Call it before long work."""
        if self.path.suffix.lower() != ".npy":
            raise ConfigError(f"{self.path}: the output's name must end in .npy")
        for path, is_ours in (self.path, _is_our_array), (self.list_path, _is_our_list):
            check_destination(
                path, overwrite=self.overwrite, kind="an output of embed", is_of_kind=is_ours
            )

    def write(self, embeddings: Iterable[Embedding]) -> int:
        """Write each as it comes, and count them. Earlier files stay unless new ones are whole."""
        rest = iter(embeddings)
        first = next(rest, None)
        if first is None:
            return 0
        with open_atomically(self.list_path) as listing, open_atomically(self.path) as array:
            _write_line(listing, _COLUMNS)
            array.seek(_HEADER_BYTES)
            rows = 0
            for embedding in itertools.chain([first], rest):
                array.write(embedding.vector.astype("<f4").tobytes())
                _write_line(listing, _cells(rows, embedding))
                rows += 1
            array.seek(0)
            array.write(_header(rows, len(first.vector)))
            array.flush()  # a full disk shows now, while the earlier files are untouched
            listing.flush()
            self.check()  # a file may have appeared during the work
            self.list_path.unlink(missing_ok=True)  # so that no crash pairs it with the new rows
        return rows


def _header(rows: int, columns: int) -> bytes:
    return (_HEADER_START + b"(%d, %d), }" % (rows, columns)).ljust(_HEADER_BYTES - 1) + b"\n"


def _cells(row: int, embedding: Embedding) -> list[object]:
    origin = embedding.origin
    frame = seconds = None
    if origin.kind == "video":
        frame = origin.number
        seconds = round(origin.timestamp or 0, 3)
    return [row, cell(origin.source), frame, seconds, embedding.model]


def _write_line(file: BinaryIO, cells: Iterable[object]) -> None:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(cells)
    file.write(line.getvalue().encode(errors="backslashreplace"))


def _is_our_array(path: Path) -> bool:
    return _starts_with(path, _HEADER_START)


def _is_our_list(path: Path) -> bool:
    return _starts_with(path, ",".join(_COLUMNS).encode() + b"\n")


def _starts_with(path: Path, start: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(start)) == start

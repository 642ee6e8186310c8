"""Labels in rows and columns, with or without a header."""

import csv
import re
from collections.abc import Sequence

from edgeinfer.errors import ModelError
from edgeinfer.vision.label_numbers import (
    Numbered,
    Readings,
    as_number,
    by_number,
    is_complete,
    is_number,
)

MAX_TITLE_LINES = 4  # above the first label, with the header

# In lower case and without punctuation. Of several columns with labels, the earliest here is taken.
_NAME_HEADERS = (
    *("displayname", "commonname", "classname", "labelname", "categoryname", "name", "label"),
    *("class", "category", "species", "scientificname", "tag", "tagname", "description"),
    *("classnames", "labelnames", "names", "labels", "classes", "categories"),
)
_NUMBER_HEADER = re.compile(
    r"(class|label|category|output)?(id|idx|index|number|num|no|nr)|class|label|output|#"
)
_IDENTIFIER = re.compile(r"n\d{8}|/[mg]/\w+|#[0-9a-fA-F]{6}|[\d.]*")  # or a colour, or a number
_DELIMITERS = "\t;,|"

Row = Sequence[str]


def is_name_header(text: str) -> bool:
    """Whether `text` is a usual header for a column of labels."""
    return _key(text) in _NAME_HEADERS


def is_header(words: Row) -> bool:
    """Whether each of `words` is a usual header."""
    return all(is_name_header(word) or _is_number_header(word) for word in words)


def unquoted(cell: str) -> str:
    """The cell without the spaces and the quotes around it."""
    quoted = re.fullmatch(r"""(["'])(.*)\1,?""", cell.strip())
    return quoted[2] if quoted else cell.strip()


def read_headed_table(lines: Sequence[str]) -> Readings | None:
    """Read a table whose header says which column has the labels."""
    for delimiter in _DELIMITERS:
        for start, line in enumerate(lines[:MAX_TITLE_LINES]):
            header = _cells(line, delimiter)
            if len(header) < 2 or not any(map(is_name_header, header)):
                continue
            rows = [_cells(line, delimiter) for line in lines[start + 1 :]]
            if not rows or not all(len(row) > 1 for row in rows):
                continue
            rows = [_rejoined(row, delimiter) if len(row) > len(header) else row for row in rows]
            for row in rows:
                if any(cell.strip() for cell in row[len(header) :]):
                    raise ModelError(f"a row has more cells than the header: {row!r:.60}")
            padded = [[*map(unquoted, row), *[""] * len(header)][: len(header)] for row in rows]
            return read_columns(header, padded)
    return None


def read_columns(header: Row, rows: Sequence[Row]) -> Readings:
    """Read the labels in `rows`, by class number if a column has those."""
    columns = list(zip(header, zip(*rows, strict=True), strict=True))
    number_column = _number_column(columns)
    named = [column for column in columns if is_name_header(column[0])]
    named = [column for column in named if column is not number_column]
    named.sort(key=lambda column: (not all(column[1]), _NAME_HEADERS.index(_key(column[0]))))
    others = [column for column in columns if column is not number_column]
    candidates = named or [column for column in others if _holds_names(column[1])] or others
    if not candidates:
        raise ModelError("there are class numbers, but no labels")
    _, names = candidates[0]
    if number_column is None:
        return Readings((names,))
    return by_number(list(zip(map(as_number, number_column[1]), names, strict=True)))


def numbered_rows(lines: Sequence[str]) -> Numbered | None:
    """The labels of a table with no header, if a column has numbers."""
    for delimiter in _DELIMITERS:
        if not all(delimiter in line for line in lines):
            continue
        rows = [_rejoined(_cells(line, delimiter), delimiter) for line in lines]
        if len(set(map(len, rows))) != 1 or len(rows[0]) < 2:
            continue
        columns = list(zip(*(map(unquoted, row) for row in rows), strict=True))
        numeric = [column for column in columns if all(map(is_number, column))]
        if not numeric:
            continue
        complete = [column for column in numeric if is_complete(list(map(as_number, column)))]
        numbers = (complete or numeric)[0]
        others = [column for column in columns if column is not numbers]
        texts = list(filter(_holds_names, others))
        if texts and len(set(map(_order, complete))) > 1:
            raise ModelError("two columns could be the class numbers, and their orders differ")
        return list(zip(map(as_number, numbers), (texts or others)[0], strict=True))
    return None


def _number_column(columns: Sequence[tuple[str, Row]]) -> tuple[str, Row] | None:
    numeric = [column for column in columns if all(map(is_number, column[1]))]
    complete = [column for column in numeric if is_complete(list(map(as_number, column[1])))]
    declared = [column for column in numeric if _is_number_header(column[0])]
    if len(declared) > 1:  # in "id,label", the labels are digits
        declared = [column for column in declared if not is_name_header(column[0])] or declared
    candidates = [column for column in declared if column in complete] or declared
    if len({_order(cells) for _, cells in candidates}) > 1:
        titles = " and ".join(repr(title) for title, _ in candidates)
        raise ModelError(f"the columns {titles} could each be the class numbers: keep one")
    if candidates:
        return candidates[0]

    for title, cells in columns:
        has_digits = any(cell[:1].isdigit() for cell in cells)  # unlike synset ids
        if has_digits and _is_number_header(title) and not is_name_header(title):
            wrong = next(cell for cell in cells if not is_number(cell))
            raise ModelError(f"{wrong!r:.40} in the column {title!r} is no class number")
    for title, cells in complete:
        if _order(cells) != tuple(range(len(cells))):
            raise ModelError(
                f"the column {title!r} has numbers in another order than the rows: "
                "call it 'id' if they are the class numbers, and remove it if they are not"
            )
    return complete[0] if complete else None


def _order(numbers: Row) -> tuple[int, ...]:
    """The places of the rows, if they are sorted by `numbers`."""
    return tuple(sorted(range(len(numbers)), key=lambda place: as_number(numbers[place])))


def _holds_names(column: Row) -> bool:
    return not all(map(_IDENTIFIER.fullmatch, column))


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter))
    except csv.Error:  # a cell too long for any table
        return [line]


def _rejoined(row: Row, delimiter: str) -> list[str]:
    """Joins what a comma inside a label split, as in `0,tench, Tinca tinca`."""
    cells = list(row[:1])
    for cell in row[1:]:
        follows_text = not is_number(cells[-1].strip())
        if delimiter == "," and cell[:1] == " " and follows_text and not is_number(cell.strip()):
            cells[-1] += f",{cell}"
        else:
            cells.append(cell)
    return cells


def _is_number_header(text: str) -> bool:
    return _NUMBER_HEADER.fullmatch(text.strip() if text.strip() == "#" else _key(text)) is not None


def _key(header: str) -> str:
    return re.sub(r"[\W_]", "", header).lower()

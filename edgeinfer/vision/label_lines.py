"""Labels in plain text, where a number may be a class's or a part of its label."""

import re
from collections.abc import Iterator, Sequence

from edgeinfer import log
from edgeinfer.errors import ModelError
from edgeinfer.vision import label_tables
from edgeinfer.vision.label_numbers import Numbered, Readings, by_number, is_complete
from edgeinfer.vision.label_tables import MAX_TITLE_LINES, unquoted

SYNSET_ID = re.compile(r"\An\d{8}[\s,;:]+(?=\S)")

_NUMBER = r"(?P<number>[0-9]{1,18})"
_MARKED_FIRST = re.compile(rf"{_NUMBER}(?: *+[:=,;|\t]|[.)] | +- (?!\d))\s*+(?P<name>.+)")
_MARKED_LAST = re.compile(rf"(?P<name>.+)[:=,;|\t] *+{_NUMBER},?")
_SPACED_FIRST = re.compile(rf"{_NUMBER} ++(?P<name>.+)")
_SPACED_LAST = re.compile(rf"(?P<name>.+) {_NUMBER}")
_FRACTION = re.compile(r"\d+(?::\d+.*|,\d+( ?[^\d\s,].*))")  # 16:9, or 1,5 litres
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')
_QUOTED_NAME = re.compile(r""""[^"]+"|'[^']+'""")
_MOST_DISTINCT_UNITS = 0.75  # of the lines; ImageNet repeats two names in a thousand
_ADVICE = "write class numbers as in '0: cat', or whole labels as a JSON list"


def read_lines(text: str) -> Readings:
    """Read text that has a label on each line, with or without class numbers."""
    lines = [line for line in text.split("\n") if line.strip(",; \t")]
    if not lines:
        raise ModelError("there are no labels")
    if _are_fractions(lines):
        return Readings((_whole_lines(text),))
    readings = label_tables.read_headed_table(lines) or _read_marked(lines)
    return readings or _read_spaced(text, lines) or _read_list(text)


def _are_fractions(lines: Sequence[str]) -> bool:
    matches = [_FRACTION.fullmatch(line.strip()) for line in lines]
    return all(matches) and len({match[1] for match in matches if match}) == 1


def _read_marked(lines: Sequence[str]) -> Readings | None:
    """Numbers that a tab, a comma or another mark sets off are class numbers."""
    for start in range(MAX_TITLE_LINES + 1):
        body = lines[start:]
        if start and len(body) < max(start, 2):  # too few to show that the rest is a title
            break
        for labels in _marked_candidates(body):
            if labels and not _are_details(labels):
                return by_number(labels)
    return None


def _marked_candidates(lines: Sequence[str]) -> Iterator[Numbered | None]:
    yield label_tables.numbered_rows(lines)
    lines = _first_column(lines)
    yield _matched(lines, _MARKED_FIRST)
    spaced = _matched(lines, _SPACED_FIRST) or []
    if sorted(number for number, _ in spaced) != list(range(len(lines))):  # not as in "0 gate: 2"
        yield _matched(lines, _MARKED_LAST)


def _are_details(labels: Numbered) -> bool:
    """Whether the numbers belong to the labels, as in "gate: 1" and "gate: 2", or "Paris, 1900"."""
    has_one_name = len(labels) > 1 and len({name for _, name in labels}) == 1
    return has_one_name or min(number for number, _ in labels) > len(labels)


def _read_spaced(text: str, lines: Sequence[str]) -> Readings | None:
    """Numbers that only a space sets off are class numbers if they look like nothing else."""
    lines = _first_column(lines)
    has_header = len(lines) > 1 and label_tables.is_header(lines[0].split())
    if has_header or lines[0].startswith("# "):
        lines = lines[1:]
    labels = _matched(lines, _SPACED_FIRST) or _matched(lines, _SPACED_LAST)
    if not labels or _are_amounts(labels):
        return None
    numbers = [number for number, _ in labels]
    is_sorted = numbers == sorted(numbers)
    if is_complete(numbers):
        if 0 in numbers or has_header:
            return by_number(labels)
        if len(labels) == 1:
            return None
        if len(labels) == 2 and not is_sorted:
            raise ModelError(f"the numbers may be classes or a part of the labels: {_ADVICE}")
        log.warning(f"took the labels' numbers for class numbers; to be sure, {_ADVICE}")
        return by_number(labels)

    starts_at_zero = 0 in numbers
    has_repeats = len(set(numbers)) < len(numbers)
    if max(numbers) > 2 * len(numbers) or (has_repeats and not starts_at_zero):
        return None
    numbered = by_number(labels)
    if has_header or (starts_at_zero and not is_sorted):
        return numbered
    # With gaps, they are class numbers only for a model that has more classes than there are lines.
    options = (lines, *numbered.options)
    return Readings(options, numbered.note, is_doubtful=True)


def _are_amounts(labels: Numbered) -> bool:
    """Whether the numbers tell the labels apart, as in "1 star" and "2 stars"."""
    units = {name.lower().removesuffix("s") for _, name in labels}
    return len(units) <= _MOST_DISTINCT_UNITS * len(labels)


def _matched(lines: Sequence[str], pattern: re.Pattern[str]) -> Numbered | None:
    """Each line's number and label, if `pattern` fits every line."""
    labels = []
    for line in lines:
        match = pattern.fullmatch(SYNSET_ID.sub("", line.strip()))
        if match is None:
            return None
        labels.append((int(match["number"]), unquoted(match["name"])))
    return labels


def _read_list(text: str) -> Readings:
    labels = _whole_lines(text)
    _refuse_broken_numbering(labels)
    if len(labels) == 1:
        cells = [unquoted(cell) for cell in re.split("[,;\t]", labels[0])]
        return Readings((labels, cells) if all(cells) else (labels,))
    if label_tables.is_name_header(labels[0]):
        note = f"there are {len(labels)} lines, of which {labels[0]!r} may be a header"
        return Readings((labels[1:], labels), note, is_doubtful=True)
    return Readings((labels,))


def _refuse_broken_numbering(lines: Sequence[str]) -> None:
    """One line without its number must not leave the others in the wrong order."""
    matches = [_MARKED_FIRST.fullmatch(line) or _SPACED_FIRST.fullmatch(line) for line in lines]
    labels = [(int(match["number"]), match["name"]) for match in matches if match]
    numbers = [number for number, _ in labels]
    if not len(lines) / 2 < len(labels) < len(lines) or _are_amounts(labels):
        return
    if 0 in numbers and max(numbers) <= len(lines) and numbers != sorted(numbers):
        raise ModelError(f"line {matches.index(None) + 1} has no class number, unlike the others")


def _whole_lines(text: str) -> list[str]:
    lines = _first_column(text.rstrip().split("\n"))
    while not lines[-1].strip(",; \t"):
        lines.pop()
    for number, line in enumerate(lines, 1):
        if not line.strip():
            raise ModelError(f"line {number} is blank: remove it, or name that class")
    return lines


def _first_column(lines: Sequence[str]) -> list[str]:
    """The lines without the empty columns and the quotes that a spreadsheet adds."""
    if all(line.rstrip().endswith((",", ";")) for line in lines):
        lines = [line.rstrip(",; \t") for line in lines]
    if all(_QUOTED_NAME.fullmatch(line.strip()) for line in lines):
        return list(map(unquoted, lines))
    return list(map(_without_cell_quotes, lines))


def _without_cell_quotes(line: str) -> str:
    """A spreadsheet quotes a cell that holds a separator or a quote."""
    quoted = _QUOTED_CELL.fullmatch(line.strip())
    if quoted and re.search('[,;"]', quoted[1]):
        return quoted[1].replace('""', '"')
    return line

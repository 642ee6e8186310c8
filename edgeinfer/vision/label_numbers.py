"""From labels with class numbers to a label for each output."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from edgeinfer.errors import ModelError

MAX_UNNAMED_CLASSES = 100_000

_NUMBER = re.compile(r"[0-9]{1,18}(\.0+)?")

Numbered = Sequence[tuple[int, str]]  # in the order of the file


class Readings(NamedTuple):
    """The ways to read a label file. A model's number of classes picks one.

    Labels numbered from 1 to 3 name all the classes of one model, and all but class 0 of another.
    """

    options: tuple[Sequence[str], ...]  # the likeliest first
    note: str = ""  # why the file does not settle it
    is_doubtful: bool = False  # the first option is unsafe if no count can confirm it

    def choose(self, count: int | None) -> tuple[str, ...]:
        """The labels for `count` classes. Without a note, the caller has to check their number."""
        for option in self.options:
            if count is None or count == len(option):
                return tuple(option)
        if self.note:
            raise ModelError(f"the labels do not fit {count} classes: {self.note}")
        return tuple(self.options[0])


def is_number(text: str) -> bool:
    """Whether `text` can be a class number. pandas may write one as 2.0."""
    return _NUMBER.fullmatch(text) is not None


def as_number(text: str) -> int:
    """The value of a `text` that `is_number`."""
    return int(text.partition(".")[0])


def is_complete(numbers: Sequence[int]) -> bool:
    """Whether they count from 0 or 1 with no gap or repeat, in any order."""
    first = min(numbers)
    return first in (0, 1) and sorted(numbers) == list(range(first, first + len(numbers)))


def by_number(labels: Numbered) -> Readings:
    """Order `labels` by their numbers. A class that has no label is named by its number."""
    names = _without_repeats(labels)
    numbers = sorted(names)
    first, last = numbers[0], numbers[-1]
    in_order = [names[number] for number in numbers]
    if last == len(names) - 1:
        return Readings((in_order,))

    note = f"{len(names)} of them are numbered from {first} to {last}"
    if is_complete(numbers):
        return Readings((in_order, ["0", *in_order]), note, is_doubtful=True)

    options = []
    if last - len(names) < MAX_UNNAMED_CLASSES:
        filled = [names.get(number, str(number)) for number in range(last + 1)]
        options.append(filled)
        if first == 1:
            options.append(filled[1:])
    if list(names) == numbers:  # a data set's own ids, such as COCO's: both orders agree
        options.append(in_order)
    else:
        note += ", and are not listed in that order"
    if not options:
        raise ModelError(f"the labels' numbers are too large for classes: {note}")
    return Readings(tuple(options), note, is_doubtful=first != 0)


def _without_repeats(labels: Numbered) -> dict[int, str]:
    if not labels:
        raise ModelError("there are no labels")
    names: dict[int, str] = {}
    for number, name in labels:
        if number in names:
            raise ModelError(f"class {number} has two labels")
        names[number] = name
    return names

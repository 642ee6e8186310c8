"""Matches the names of class folders to a model's labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from edgeinfer.errors import InputError
from edgeinfer.vision.labels import bundled_labels

_WORDNET_ID = re.compile(r"(n\d{8})(?:[\s_,:.-]+(.*))?", re.IGNORECASE)  # perhaps with a name
_NUMBER = re.compile(r"[0-9]{1,9}")
_FEW_LABELS = 12  # which a message can list


class ClassNames:
    """The names by which a folder may call each class of a model with these `labels`."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = labels
        self._whole = _Names(enumerate(labels))

    def class_of(self, name: str, folder: str) -> int:
        """The one class that `name` stands for. Otherwise an `InputError` blames `folder`."""
        classes = sorted(self.classes_of(name))
        if len(classes) == 1:
            return classes[0]
        if classes:
            choices = " and ".join(f"{self._labels[one]!r} (class {one})" for one in classes[:3])
            raise InputError(folder, f"its name fits {choices}: use the whole label or the number")
        cause = "its name is none of the model's labels"
        if len(self._labels) <= _FEW_LABELS:  # the nearest in spelling may be another thing
            cause += f", which are {', '.join(map(repr, self._labels))}"
        raise InputError(folder, cause)

    def classes_of(self, name: str) -> set[int]:
        """A whole label comes before a synonym, and that before a WordNet id or a number."""
        return (
            self._whole.spelt(name)
            or self._whole.in_any_case(name) | self._synonyms.spelt(name)  # Cardigan is a dog too
            or self._synonyms.in_any_case(name)
            or self._by_wordnet_id(name)
            or self._by_number(name)
        )

    def _by_wordnet_id(self, name: str) -> set[int]:
        match = _WORDNET_ID.fullmatch(name)
        if not match:
            return set()
        index = self._wordnet_ids.get(match[1].lower())
        if index is None:
            return self.classes_of(match[2] or "")
        if self._imagenet_offset is not None:
            return {index + self._imagenet_offset}
        return self.classes_of(self._imagenet_labels[index])

    def _by_number(self, name: str) -> set[int]:
        if not _NUMBER.fullmatch(name) or int(name) >= len(self._labels):
            return set()
        if any(map(_NUMBER.fullmatch, self._labels)):  # with labels 1 to 5, folder 0 is no class
            return set()
        return {int(name)}

    @cached_property
    def _synonyms(self) -> "_Names":
        lists = list(enumerate(self._labels))
        if self._imagenet_offset is not None:
            lists += enumerate((names for _, names in self._synsets), self._imagenet_offset)
        return _Names(
            (index, name) for index, names in lists for name in {names, *names.split(",")}
        )

    @cached_property
    def _imagenet_offset(self) -> int | None:
        """Where ImageNet's classes start, if the model has them. Label files spell some apart."""
        offset = len(self._labels) - len(self._imagenet_labels)
        if offset not in (0, 1):  # TensorFlow's models start with a background class
            return None
        pairs = zip(self._labels[offset:], self._imagenet_labels, strict=True)
        alike = sum(_spaced(own.split(",")[0]).lower() == usual.lower() for own, usual in pairs)
        return offset if alike > len(self._imagenet_labels) / 2 else None

    @cached_property
    def _imagenet_labels(self) -> tuple[str, ...]:
        return bundled_labels("imagenet")

    @cached_property
    def _synsets(self) -> list[list[str]]:
        """The WordNet id and the names of each of ImageNet's classes."""
        return [line.split(" ", 1) for line in bundled_labels("imagenet_synsets")]

    @cached_property
    def _wordnet_ids(self) -> dict[str, int]:
        return {wordnet_id: index for index, (wordnet_id, _) in enumerate(self._synsets)}


class _Names:
    """Classes by name. An underscore is a space."""

    def __init__(self, names: Iterable[tuple[int, str]]) -> None:
        self._spelt: defaultdict[str, set[int]] = defaultdict(set)
        self._folded: defaultdict[str, set[int]] = defaultdict(set)
        for index, name in names:
            spaced = _spaced(name)
            self._spelt[spaced].add(index)
            self._folded[spaced.casefold()].add(index)

    def spelt(self, name: str) -> set[int]:
        return self._spelt.get(_spaced(name), set())

    def in_any_case(self, name: str) -> set[int]:
        return self._folded.get(_spaced(name).casefold(), set())


def _spaced(name: str) -> str:
    composed = unicodedata.normalize("NFC", name)  # macOS may store an accent apart from its letter
    return " ".join(composed.replace("_", " ").split())

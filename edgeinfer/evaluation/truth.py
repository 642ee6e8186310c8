"""The true class of each labelled picture, by the numbers of one model."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from edgeinfer.errors import ConfigError, InputError
from edgeinfer.evaluation.folders import Split, read_dataset
from edgeinfer.evaluation.names import ClassNames


class Truth(NamedTuple):
    """What the folders say that their pictures show."""

    pictures: list[tuple[str, int]]  # each one's path and class
    unmatched: list[InputError]  # the folders with pictures that name no class, or several


def truth_of(splits: Iterable[Split], labels: Sequence[str]) -> Truth:
    """Match the class folders of `splits` to a model's `labels`."""
    names = ClassNames(labels)
    truth = Truth([], [])
    for split in splits:
        for name, paths in split.classes.items():
            if not paths:
                continue
            try:
                index = names.class_of(name, str(Path(split.folder, name)))
            except InputError as error:
                truth.unmatched.append(error)
            else:
                truth.pictures.extend((path, index) for path in paths)
    return truth


def truth_if_any(folder: Path, labels: Sequence[str]) -> Truth:
    """The same for all of a `folder` that need not be labelled, and so may have any layout."""
    try:
        return truth_of(read_dataset(folder).splits, labels)
    except ConfigError as error:
        return Truth([], [InputError(str(folder), str(error).removeprefix(f"{folder}: "))])

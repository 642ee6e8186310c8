"""Reads labelled pictures: a subfolder for each class, perhaps within splits, or a mapping."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edgeinfer.errors import ConfigError
from edgeinfer.filesystem import is_hidden, stamp_of
from edgeinfer.models.describe import StrPath
from edgeinfer.sources.files import find_images, is_image_name

Labelled = Mapping[str, StrPath | Iterable[StrPath]]  # a folder or files for each label
Role = Literal["train", "val", "test"]

_ROLES: dict[str, Role] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


@dataclass(frozen=True)
class Split:
    """The pictures of one split, or of a whole folder that has no splits."""

    folder: str  # where its class folders are; empty for a mapping
    role: Role | None  # None if there are no splits
    classes: dict[str, list[str]]  # by the name of the subfolder, which may be empty
    unlabelled: list[str]  # the pictures that lie beside the subfolders

    @property
    def name(self) -> str:
        """The split's folder as the user spells it, such as "Valid". Empty without splits."""
        return Path(self.folder).name if self.role else ""

    @property
    def labelled(self) -> list[str]:
        """The pictures of all its classes."""
        return [path for paths in self.classes.values() for path in paths]


@dataclass(frozen=True)
class Dataset:
    """All the pictures of a folder or a mapping. Without splits, it is one split with no role."""

    splits: tuple[Split, ...]
    beside_splits: tuple[str, ...] = ()  # the pictures that are in no split

    @property
    def training(self) -> Split | None:
        """What may be learnt from: the train split, or everything if there are no splits."""
        return self._first(None, "train")

    @property
    def held_out(self) -> Split | None:
        """The test split, or else the validation split. It has labelled pictures."""
        labelled = Dataset(tuple(split for split in self.splits if split.labelled))
        return labelled._first("test", "val")

    def copies(self, split: Split) -> dict[str, str]:
        """Each picture of `split` whose very bytes are in another split too, with that file."""
        others = [path for other in self.splits if other is not split for path in other.labelled]
        return find_copies(split.labelled, others)

    def _first(self, *roles: Role | None) -> Split | None:
        return next((split for role in roles for split in self.splits if split.role == role), None)


def read_dataset(pictures: StrPath | Labelled) -> Dataset:
    """List the pictures of a folder, or of a mapping from each label to its folder or files."""
    if isinstance(pictures, Mapping):
        classes = {label: _files(paths) for label, paths in pictures.items()}
        return Dataset((Split("", None, classes, []),))
    folder = os.fsdecode(pictures)
    if not Path(folder).is_dir():
        cause = "is not a folder" if Path(folder).exists() else "no such folder"
        raise ConfigError(f"{folder}: {cause}")
    whole = _read_split(folder, None)
    splits = _splits_of(whole)
    if splits:
        return Dataset(splits, tuple(whole.unlabelled))
    return Dataset((whole,))


def find_copies(paths: Iterable[str], others: Iterable[str]) -> dict[str, str]:
    """Each of `paths` that has the same bytes as one of `others`, with that one."""
    others_by_size = _by_size(others)
    if not others_by_size:
        return {}
    copies = {}
    for size, same_size in _by_size(paths).items():
        if size in others_by_size:  # so most files are never read
            twins = {_digest(other): other for other in others_by_size[size]}
            for path in same_size:
                digest = _digest(path)
                if digest and digest in twins:
                    copies[path] = twins[digest]
    return dict(sorted(copies.items()))


def _splits_of(whole: Split) -> tuple[Split, ...]:
    """A name alone makes no split, since "train" is also a vehicle. What is inside decides."""
    names = [name for name, paths in whole.classes.items() if paths]
    others = [name for name in names if name.lower() not in _ROLES]
    splits = tuple(
        _read_split(_join(whole.folder, name), _ROLES[name.lower()])
        for name in names
        if name not in others
    )
    nested = [split for split in splits if len(split.labelled) > len(split.unlabelled)]
    if not others:
        has_validation = any(split.role == "val" for split in splits)
        return splits if nested or has_validation else ()
    if len(nested) >= 2 and nested[0].classes.keys() & nested[1].classes.keys():
        raise ConfigError(
            f"{whole.folder}: {nested[0].name} and {nested[1].name} look like splits, with the "
            f"same subfolders, but {others[0]} is no split: move it out, or if they are all "
            "classes, take their pictures out of those subfolders"
        )
    return ()


def _read_split(folder: str, role: Role | None) -> Split:
    classes = {}
    unlabelled = []
    for entry in sorted(Path(folder).iterdir()):
        path = _join(folder, entry.name)
        if entry.is_dir():
            if not is_hidden(entry.name):
                classes[entry.name] = list(find_images(path))
        elif is_image_name(path) and (entry.is_file() or not entry.exists()):  # but no pipe
            unlabelled.append(path)
    return Split(folder, role, classes, unlabelled)


def _join(folder: str, name: str) -> str:
    return os.path.join(folder, name)  # noqa: PTH118 - keeps the user's spelling


def _files(paths: StrPath | Iterable[StrPath]) -> list[str]:
    if isinstance(paths, str | os.PathLike):
        return list(find_images(os.fsdecode(paths)))
    return list(map(os.fsdecode, paths))


def _by_size(paths: Iterable[str]) -> dict[int, list[str]]:
    by_size = defaultdict(list)
    for path in paths:
        stamp = stamp_of(path)
        if stamp:
            by_size[stamp.size].append(path)
    return by_size


def _digest(path: str) -> bytes | None:
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:
        return None  # whoever decodes it reports why

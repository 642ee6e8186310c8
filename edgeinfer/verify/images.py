"""A classifier's agreement with a reference over a folder of images, and the accuracy of both."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edgeinfer.errors import InputError
from edgeinfer.models.classifier import Classifier
from edgeinfer.sources.files import find_images


@dataclass
class Agreement:
    images: int = 0
    failed: int = 0
    agreed: int = 0  # on the best class
    worst: float = -1.0  # difference in any one probability
    worst_at: str = ""
    labelled: int = 0  # the images in a subfolder that names a class
    right: int = 0
    reference_right: int = 0
    unknown_folders: set[str] = field(default_factory=set)


class FolderLabels:
    """The classes that the subfolders of a folder name."""

    def __init__(self, folder: Path, labels: Sequence[str]) -> None:
        self.unknown: set[str] = set()  # the subfolders met so far that name none
        self._folder, self._classes = folder, _classes_by_name(labels)

    def of(self, image: str) -> set[int]:
        subfolder, *below = Path(image).relative_to(self._folder).parts
        if not below:
            return set()
        if not (named := self._classes.get(_plain(subfolder), set())):
            self.unknown.add(subfolder)
        return named


def compare_images(
    folder: Path, device: Classifier, reference: Classifier, on_error: Callable[[InputError], None]
) -> Agreement:
    if not folder.is_dir():
        raise InputError(str(folder), "is not a folder")
    labels = FolderLabels(folder, device.labels)
    tally = Agreement(unknown_folders=labels.unknown)
    for path in find_images(str(folder)):
        try:
            frame = device.decode(path)
            got, expected = device(frame), reference(frame)
        except InputError as error:
            tally.failed += 1
            on_error(error)
            continue
        best, reference_best = got.top[0].index, expected.top[0].index
        tally.images += 1
        tally.agreed += best == reference_best
        if (difference := float(abs(got.scores - expected.scores).max())) > tally.worst:
            tally.worst, tally.worst_at = difference, path
        if named := labels.of(path):
            tally.labelled += 1
            tally.right += best in named
            tally.reference_right += reference_best in named
    if not tally.images + tally.failed:
        raise InputError(str(folder), "holds no images")
    return tally


def _classes_by_name(labels: Sequence[str]) -> dict[str, set[int]]:
    """A whole label comes before one of a label's synonyms, and that before a class's number."""
    whole: defaultdict[str, set[int]] = defaultdict(set)
    synonyms: defaultdict[str, set[int]] = defaultdict(set)
    for index, label in enumerate(labels):
        whole[_plain(label)].add(index)
        for synonym in label.split(","):
            synonyms[_plain(synonym)].add(index)
    return {str(index): {index} for index in range(len(labels))} | synonyms | whole


def _plain(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())

"""The report of how teaching went."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from edgeinfer.errors import InputError
from edgeinfer.evaluation.scores import Confusion
from edgeinfer.teaching.conflicts import find_conflicts
from edgeinfer.teaching.examples import Examples
from edgeinfer.teaching.head import HeldOut
from edgeinfer.teaching.neighbours import Floats, Indices


class Suspect(NamedTuple):
    """An example that looks more like another class than its own."""

    path: str
    filed_as: str
    looks_like: str
    score: float


class Trial(NamedTuple):
    """The answer for an example from a model that never saw its scene."""

    path: str
    scene: int
    label: str | None  # None if its class is all one scene
    score: float  # as the model would give it, and so low for a strange scene


@dataclass(frozen=True)
class Lesson:
    """How teaching went. A scene is a picture with its near-duplicates, and counts once."""

    labels: tuple[str, ...]
    images: tuple[int, ...]  # of each class
    scenes: tuple[int, ...]
    confusion: Indices  # held-out scenes, or the split's pictures: filed as row, taken for column
    suspects: tuple[Suspect, ...]  # the likeliest to be misfiled first
    left_out: tuple[Suspect, ...]  # suspects that are as good as copies of another class's pictures
    unreadable: tuple[InputError, ...]
    nothing_found: tuple[str, ...] = ()  # with `find`: the pictures that were left out for that
    conflicts: tuple[Suspect, ...] = ()  # suspects whose view is filed under another class too
    trials: tuple[Trial, ...] = field(default=(), repr=False)  # of all that it learnt from
    split: str | None = None  # the held-out split that `confusion` and `accuracy` are of
    mistakes: tuple[Suspect, ...] = ()  # in that split, the surest first
    untested: Mapping[str, str] = field(default_factory=dict)  # its other paths, each with why

    @property
    def accuracy(self) -> float | None:
        """The mean of the classes'. Without a `split`, it is None if a class is all one scene."""
        confusion = Confusion(self.confusion)
        if self.split is None and not confusion.support.all():
            return None
        return confusion.balanced_accuracy


def lesson_of(
    labels: tuple[str, ...],
    examples: Examples,
    held_out: HeldOut,
    left_out: tuple[Suspect, ...],
    unreadable: list[InputError],
) -> Lesson:
    classes = examples.classes
    scores = held_out.scores
    tested = ~np.isnan(scores[:, 0])
    _, first_of_each_scene, scenes = np.unique(
        examples.scenes, return_index=True, return_inverse=True
    )
    filed_as = classes[first_of_each_scene]
    votes = np.zeros((len(filed_as), len(labels)))
    np.add.at(votes, scenes, scores)
    is_tested = tested[first_of_each_scene]
    confusion = Confusion.of(filed_as[is_tested], votes[is_tested].argmax(axis=1), len(labels))
    mistaken = tested & (scores.argmax(axis=1) != classes)
    twins = find_conflicts(examples, doubted=mistaken | ~tested)
    conflicts = tuple(_conflict(labels, examples, index, twin) for index, twin in twins.items())
    # A conflict misleads the head about both its classes, whose good examples then look misfiled.
    mistaken &= ~np.isin(classes, classes[[*twins, *twins.values()]])
    misfiled = suspects_of(labels, examples.only(mistaken), scores[mistaken])
    return Lesson(
        labels=labels,
        images=tuple(np.bincount(classes).tolist()),
        scenes=tuple(np.bincount(filed_as).tolist()),
        confusion=confusion.matrix,
        suspects=left_out + conflicts + misfiled,
        left_out=left_out,
        unreadable=tuple(unreadable),
        conflicts=conflicts,
        trials=tuple(_trials(labels, examples, held_out)),
    )


def _conflict(labels: tuple[str, ...], examples: Examples, index: int, twin: int) -> Suspect:
    """Its score is the likeness of the two."""
    filed_as, looks_like = (labels[examples.classes[one]] for one in (index, twin))
    likeness = float(examples.features[index, 0] @ examples.features[twin, 0])
    return Suspect(examples.paths[index], filed_as, looks_like, min(likeness, 1.0))


def _trials(labels: tuple[str, ...], examples: Examples, held_out: HeldOut) -> Iterator[Trial]:
    for index, path in enumerate(examples.paths):
        scene = int(examples.scenes[index])
        scores = held_out.scores[index] * held_out.familiarity[index]
        if np.isnan(scores[0]):
            yield Trial(path, scene, None, 0.0)
        else:
            yield Trial(path, scene, labels[scores.argmax()], float(scores.max()))


def suspects_of(labels: tuple[str, ...], examples: Examples, scores: Floats) -> tuple[Suspect, ...]:
    """Each of `examples` with the best class in its row of `scores`, the surest first."""
    suspects = (
        Suspect(path, labels[filed], labels[row.argmax()], float(row.max()))
        for path, filed, row in zip(examples.paths, examples.classes, scores, strict=True)
    )
    return surest_first(suspects)


def surest_first(suspects: Iterable[Suspect]) -> tuple[Suspect, ...]:
    return tuple(sorted(suspects, key=lambda suspect: -suspect.score))

"""Judges whether a candidate's answers are as good as the original model's."""

import hashlib
import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from edgeinfer.errors import InputError
from edgeinfer.evaluation.scores import accuracy, is_no_better_than_chance
from edgeinfer.models.classifier import Classifier
from edgeinfer.sources.files import find_images
from edgeinfer.steps.classify import classify
from edgeinfer.stream import Stream
from edgeinfer.vision import ImageLike
from edgeinfer.vision.scores import Scores

FEWEST_IMAGES = 20
MOST_IMAGES = 1000
_FLIPS_PER_LOSS = 8  # more changed answers than this, for each that may be lost, is another model
_DRIFT_PER_LOSS = 5  # how far the best score may move, as a multiple of what may be lost
_THRESHOLDS = (0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class Verdict:
    """How a candidate's answers compare with the original's."""

    kept: float  # the share of the original's accuracy
    agreement: float  # on the best class
    fault: str | None  # why it is not accurate enough


@dataclass(frozen=True)
class Sample:
    """Images, with what the original model makes of them."""

    paths: list[str]
    reference: Scores  # the original's
    credit: Scores  # for each answer: 1 or 0 by an image's label, or else its probability
    labelled: int  # how many of the images have a label that counts
    has_wrong_labels: bool = False  # so none of them counts

    @classmethod
    def of(cls, paths: list[str], original: Classifier, truth: Mapping[str, int]) -> Self:
        """Runs `original` on `paths`. `truth` has the class of those that are labelled."""
        reference = scores_of(original, paths)
        rows = [row for row, path in enumerate(paths) if path in truth]
        true = [truth[paths[row]] for row in rows]
        if is_no_better_than_chance(true, reference[rows].argmax(axis=1), len(original.labels)):
            # By such labels, a candidate would gain from each answer that it spoils.
            return cls(paths, reference, reference, 0, has_wrong_labels=True)
        credit = reference.copy()
        credit[rows] = 0
        credit[rows, true] = 1
        return cls(paths, reference, credit, len(rows))

    def judge(self, scores: Scores, keep: float, *, same_model: bool = True) -> Verdict:
        """Whether a candidate's `scores` on these images `keep` that share of the accuracy.

        The scores of the `same_model` must also stay put, since thresholds rely on them.
        """
        loss = 1 - keep
        rows = np.arange(len(scores))
        best = scores.argmax(axis=1)
        expected = self.reference.argmax(axis=1)
        earned = float(self.credit[rows, best].sum())
        possible = float(self.credit[rows, expected].sum())
        agreement = accuracy(expected, best)
        kept = earned / possible if possible else agreement
        drift = float(np.abs(scores - self.reference)[rows, expected].mean())
        fault = None
        if kept < keep:
            fault = f"keeps under {keep * 100:g}% of the accuracy"
        elif 1 - agreement > _FLIPS_PER_LOSS * loss + 1e-9:
            fault = "changes too many answers"
        elif same_model and drift > _DRIFT_PER_LOSS * loss + 1e-4:
            fault = f"moves the best score by {drift:.2f} on average"
        return Verdict(kept, agreement, fault)

    def thresholds(
        self, small: Scores, large: Scores, keep: float, lowest: float = 0.5
    ) -> list[float]:
        """A cascade's thresholds to try, given the scores of its two models on these images.

        The first is the lowest from which all hold here. Safer ones follow, in case validation
        refuses it.
        """
        aim = min(self.judge(large, keep).kept, keep)
        holding: list[float] = []
        for threshold in reversed(_THRESHOLDS):
            kept = self.judge(cascaded(small, large, threshold), keep).kept
            if threshold < lowest or kept < aim:
                break
            holding.insert(0, threshold)
        return holding[::2]


def cascaded(small: Scores, large: Scores, threshold: float) -> Scores:
    """What a cascade would answer."""
    return np.where(small.max(axis=1, keepdims=True) < threshold, large, small)


def images_needed(keep: float) -> int:
    """With fewer to judge by, one wrong answer is more than all that may be lost."""
    return math.ceil(round(1 / (1 - keep), 6))


def scores_of(model: Classifier, paths: Sequence[str]) -> Scores:
    """A row of scores for each of the images at `paths`."""
    rows: list[Scores] = []
    classify(Stream[ImageLike](paths), model).tap(lambda one: rows.append(one.scores)).run()
    return np.stack(rows)


def usable_images(
    folder: Path, model: Classifier, on_error: Callable[[InputError], None]
) -> list[str]:
    """A random choice, the same every time, of the distinct images that can be read."""
    paths = list(find_images(str(folder)))
    random.Random(0).shuffle(paths)
    distinct: dict[bytes, str] = {}  # a copy would let calibration see a validation image
    for path in paths:
        try:
            digest = hashlib.sha256(model.preprocess(path).data).digest()
            distinct.setdefault(digest, path)
        except InputError as error:
            on_error(error)
        if len(distinct) == MOST_IMAGES:
            break
    if len(distinct) < FEWEST_IMAGES:
        cause = f"tuning needs {FEWEST_IMAGES} different images or more, and it has {len(distinct)}"
        raise InputError(str(folder), cause)
    return list(distinct.values())

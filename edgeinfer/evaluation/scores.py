"""The confusion matrix of true and predicted classes, and the figures that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Counts = NDArray[np.intp]
Shares = NDArray[np.float64]

_FEWEST_TO_TELL = 10  # answers, to tell a model from chance


@dataclass(frozen=True, eq=False)
class Confusion:
    """How often each class was taken for each. A share of nothing is NaN, never 0 or 1."""

    matrix: Counts  # the row is the true class, and the column the predicted one

    @classmethod
    def of(cls, true: ArrayLike, predicted: ArrayLike, classes: int) -> Self:
        """Count pairs of a `true` and a `predicted` class, each a number below `classes`."""
        matrix = np.zeros((classes, classes), np.intp)
        np.add.at(matrix, (np.asarray(true, np.intp), np.asarray(predicted, np.intp)), 1)
        return cls(matrix)

    @property
    def total(self) -> int:
        """How many answers were counted."""
        return int(self.matrix.sum())

    @property
    def right(self) -> int:
        """How many of them were the true class."""
        return int(self.matrix.trace())

    @property
    def support(self) -> Counts:
        """For each class, how many truly are of it."""
        support: Counts = self.matrix.sum(axis=1)
        return support

    @property
    def accuracy(self) -> float:
        """The share of all answers that are right."""
        return float(_share(self.right, self.total))

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur, so that a rare one counts as much as any."""
        recall = self.recall[self.support > 0]
        return float(_share(recall.sum(), len(recall)))

    @property
    def precision(self) -> Shares:
        """For each class, the share of the answers that name it which are right."""
        return _share(self.matrix.diagonal(), self.matrix.sum(axis=0))

    @property
    def recall(self) -> Shares:
        """For each class, the share of its pictures that are recognised."""
        return _share(self.matrix.diagonal(), self.support)


def tabulate(true: ArrayLike, predicted: ArrayLike) -> tuple[list[int], Confusion]:
    """The classes that occur, and their confusion. A model may have too many for a full matrix."""
    pairs = np.array([true, predicted], np.intp)
    classes = sorted(set(pairs.ravel().tolist()))
    rows, columns = np.searchsorted(classes, pairs)
    return classes, Confusion.of(rows, columns, len(classes))


def accuracy(true: ArrayLike, predicted: ArrayLike) -> float:
    """The share of `predicted` classes that are the `true` ones."""
    return tabulate(true, predicted)[1].accuracy


def is_no_better_than_chance(true: Sequence[int], predicted: ArrayLike, classes: int) -> bool:
    """Whether guessing among that many `classes` would do as well, as it does with wrong labels."""
    return len(true) >= _FEWEST_TO_TELL and accuracy(true, predicted) <= 1 / classes


def _share(part: ArrayLike, whole: ArrayLike) -> Shares:
    with np.errstate(invalid="ignore"):
        share: Shares = np.true_divide(part, whole)
    return share

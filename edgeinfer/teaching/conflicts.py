"""Finds one view that is filed under two classes."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from edgeinfer.teaching.examples import SAME_FEATURES, Examples
from edgeinfer.teaching.neighbours import Indices, Points, blocks

_AS_NEAR = 3  # distances that differ by less than this factor differ by noise
_ROUNDING = 1e-5


def find_conflicts(examples: Examples, doubted: NDArray[np.bool_]) -> dict[int, int]:
    """Each of the `doubted` examples that has a twin in another class, with that twin.

    Of two twins, the one is to blame whose class has fewer copies of the view. In a tie, both are.
    """
    features = examples.features[:, 0]
    conflicts = {}
    for rows in _may_have_twins(examples, doubted):
        table = np.maximum(1 - features[rows] @ features.T, _ROUNDING)
        for index, distances in zip(rows.tolist(), table, strict=True):
            is_own = examples.classes == examples.classes[index]
            twin = int(np.where(is_own, np.inf, distances).argmin())
            if distances[twin] > 1 - SAME_FEATURES:
                continue
            is_copy = distances <= _AS_NEAR * distances[twin]
            distances[index] = np.inf
            is_as_near_as_its_own = distances[twin] <= _AS_NEAR * distances.min()
            if is_as_near_as_its_own and (is_copy & is_own).sum() <= (is_copy & ~is_own).sum():
                conflicts[index] = twin
    return conflicts


def _may_have_twins(examples: Examples, doubted: NDArray[np.bool_]) -> Iterator[Indices]:
    """The `doubted` examples that are worth comparing with all the others, a few at a time."""
    features = examples.features[:, 0]
    classes = examples.classes
    points = Points(features)
    everything = np.arange(len(classes))
    for rows in blocks(np.flatnonzero(doubted)):
        # A twin is about as near as any other example, such as the one before.
        to_previous = np.maximum(1 - (features[rows] * features[rows - 1]).sum(axis=1), _ROUNDING)
        reach = np.minimum(_AS_NEAR * to_previous, 1 - SAME_FEATURES) + _ROUNDING
        is_near = points.may_be_near(rows, everything, 2 * reach[:, np.newaxis])
        is_near &= classes[rows, np.newaxis] != classes
        yield rows[is_near.any(axis=1)]

"""Finds one view that is filed under two classes."""

import numpy as np
from numpy.typing import NDArray

from edgeinfer.teaching.examples import SAME_FEATURES, Examples

_AS_NEAR = 3  # distances that differ by less than this factor differ by noise
_ROUNDING = 1e-5


def find_conflicts(examples: Examples, doubted: NDArray[np.bool_]) -> dict[int, int]:
    """Each of the `doubted` examples that has a twin in another class, with that twin.

    Of two twins, the one is to blame whose class has fewer copies of the view. In a tie, both are.
    """
    features = examples.features[:, 0]
    conflicts = {}
    for index in np.flatnonzero(doubted).tolist():
        distances = np.maximum(1 - features @ features[index], _ROUNDING)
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

"""Finds the vectors that lie near each other, without comparing every pair in full."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

_SKETCH_WIDTH = 48
_BLOCK = 128  # rows at a time, which bounds the memory
_ROUNDING = 4e-6  # of a squared distance, as a share of the squared lengths


class Points:
    """Rows of `vectors`. Every distance here is a squared one.

    Each has a sketch: its projection onto a few directions. That never makes a distance longer,
    so sketches rule out nearly all pairs at little cost, and no near pair is missed.
    """

    def __init__(self, vectors: Floats) -> None:
        self._vectors = vectors - vectors.mean(axis=0)  # keeps the sums precise
        samples = np.linspace(0, len(vectors) - 1, min(_SKETCH_WIDTH, len(vectors))).astype(int)
        directions, _ = np.linalg.qr(self._vectors[samples].T)
        self._sketches = self._vectors @ directions
        self._slack = _ROUNDING * float(np.square(self._sketches).sum(axis=1).max())

    def distances(self, rows: Indices, columns: Indices) -> Floats:
        """The table of those between two sets of points."""
        return _distances(self._vectors[rows], self._vectors[columns])

    def may_be_near(
        self, rows: Indices, columns: Indices, limit: float | Floats
    ) -> NDArray[np.bool_]:
        """A table that is true wherever the distance is under `limit`, and seldom elsewhere."""
        return _distances(self._sketches[rows], self._sketches[columns]) < limit + self._slack

    def loosest(self, members: Indices) -> float:
        """The longest distance from one of two or more `members` to the nearest of the others."""
        vectors = self._vectors[members]
        # Each is no farther from its nearest than from the one before, which settles most of them.
        at_most = np.square(vectors - np.roll(vectors, 1, axis=0)).sum(axis=1)
        longest = 0.0
        for rows in blocks(np.argsort(-at_most)):
            if at_most[rows[0]] <= longest:
                break
            table = _distances(vectors[rows], vectors)
            table[np.arange(len(rows)), rows] = np.inf
            longest = max(longest, float(table.min(axis=1).max()))
        return longest

    def join(self, groups: Indices, limit: float) -> None:
        """Merge the `groups` of any two points that are nearer than `limit`.

        A group has the number of its last point. Pairs within a group are not compared again, so a
        burst costs little once its first picture has gathered it.
        """
        everything = np.arange(len(groups))
        for rows in blocks(everything):
            later = everything[rows[0] :]
            is_open = groups[rows, np.newaxis] != groups[later]
            is_open &= self.may_be_near(rows, later, limit)
            columns = later[is_open.any(axis=0)]
            for row, is_near in zip(rows, self.distances(rows, columns) < limit, strict=True):
                met = np.append(groups[columns[is_near]], groups[row])
                if met.min() != met.max():
                    groups[np.isin(groups, met)] = met.max()


def blocks(indices: Indices) -> Iterator[Indices]:
    """The `indices`, a few at a time."""
    return (indices[start : start + _BLOCK] for start in range(0, len(indices), _BLOCK))


def _distances(rows: Floats, columns: Floats) -> Floats:
    table: Floats = (-2 * rows) @ columns.T
    table += np.square(rows).sum(axis=1, keepdims=True)
    table += np.square(columns).sum(axis=1)
    return table

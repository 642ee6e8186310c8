"""Tells cheaply whether two pictures of a place look the same."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edgeinfer.vision import Box, Frame
from edgeinfer.vision.origin import WHOLE

THRESHOLD = 10  # of 255

# A cell of 16 pixels averages sensor noise away, and lets a JPEG be decoded at 1/8 scale.
_CELL_PIXELS = 16
_FEWEST_CELLS = 16  # along a side
_MOST_CELLS = 80

Cells = NDArray[np.int16]


def coarse_cells(frame: Frame) -> Cells:
    """The mean colour of each cell. Raises `InputError` if the frame cannot be decoded."""
    left, top, right, bottom = frame.bounds
    size = _cell_count(right - left), _cell_count(bottom - top)
    return frame.view(size).astype(np.int16)


def _cell_count(pixels: float) -> int:
    return min(max(int(pixels / _CELL_PIXELS), _FEWEST_CELLS), _MOST_CELLS)


def look_alike(a: Cells, b: Cells, threshold: float) -> bool:
    """Whether no cell differs by more than `threshold`."""
    return a.shape == b.shape and bool(np.abs(a - b).max() <= threshold)


def mask_of(boxes: Sequence[Box], frame: Frame, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """The cells of `frame` that `boxes` touch. Those are in fractions of the whole picture."""
    place = frame.box or WHOLE
    rows, columns = shape[:2]
    across = columns / (place.right - place.left)
    down = rows / (place.bottom - place.top)
    mask = np.zeros((rows, columns), np.uint8)
    for box in boxes:
        left = max(math.floor((box.left - place.left) * across), 0)
        top = max(math.floor((box.top - place.top) * down), 0)
        right = max(math.ceil((box.right - place.left) * across), 0)
        bottom = max(math.ceil((box.bottom - place.top) * down), 0)
        mask[top:bottom, left:right] = 1
    return mask

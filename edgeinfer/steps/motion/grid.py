"""A place as a small grid of cells."""

import numpy as np

from edgeinfer.steps.motion.comparison import Cells
from edgeinfer.vision import Frame

MOST_CELLS = 160  # along the longer side. A thing of a thirtieth of that is still found
_FEWEST_PIXELS = 3  # along the side of a cell, to average noise


def cells_of(frame: Frame) -> Cells:
    """The mean colour of each cell. A JPEG is decoded at a fraction of its size for this."""
    left, top, right, bottom = frame.bounds
    width, height = right - left, bottom - top
    cell = max(max(width, height) / MOST_CELLS, _FEWEST_PIXELS)
    size = max(round(width / cell), 1), max(round(height / cell), 1)
    return frame.view(size, "bicubic").astype(np.float32)

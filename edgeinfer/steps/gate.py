"""`gate`: marks the frames that look like the last one classified, so that its answer is reused."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeinfer.errors import ConfigError, InputError
from edgeinfer.runtime.cores import usable_cores
from edgeinfer.steps.places import Places, clock_of
from edgeinfer.stream import Stream, stage
from edgeinfer.vision import Frame, ImageLike

# A cell of 16 pixels averages sensor noise away, and lets a JPEG be decoded at 1/8 scale.
_CELL = 16
_FEWEST_CELLS, _MOST_CELLS = 16, 80  # along a side
_scenes = itertools.count()

Cells = NDArray[np.int16]


class _Scene(NamedTuple):
    number: int
    cells: Cells
    since: float


def gate(frames: Stream[ImageLike], *, threshold: float = 10, max_age: float = 10) -> Stream[Frame]:
    """Let `classify` reuse its last answer for a place until something there changes.

    A change is any small cell that differs by over `threshold` (of 255) from the frame that was
    last classified, so a slow drift adds up. No answer is reused past `max_age` seconds.
    """
    if not (threshold >= 0 and max_age > 0):
        raise ConfigError("gate needs a threshold of 0 or more and a max_age above 0")
    looks = frames.map(_look, workers=usable_cores(), name="look")
    return looks.map(_compare(threshold, max_age), name="gate")


def _look(image: ImageLike) -> tuple[Frame, Cells | None]:
    frame = Frame.of(image)
    try:
        left, top, right, bottom = frame.bounds
        return frame, frame.view((_cells(right - left), _cells(bottom - top))).astype(np.int16)
    except InputError:  # `classify` deals with it as with any bad frame
        return frame, None


def _cells(pixels: float) -> int:
    return min(max(int(pixels / _CELL), _FEWEST_CELLS), _MOST_CELLS)


@stage
def _compare(
    threshold: float, max_age: float
) -> Iterator[Callable[[tuple[Frame, Cells | None]], Frame]]:
    scenes = Places[_Scene]()

    def mark(look: tuple[Frame, Cells | None]) -> Frame:
        frame, cells = look
        if cells is None:
            return frame
        scene, now = scenes.get(frame.origin), clock_of(frame.origin)
        if (
            scene
            and 0 <= now - scene.since < max_age
            and cells.shape == scene.cells.shape
            and np.abs(cells - scene.cells).max() <= threshold
        ):
            return replace(frame, scene=scene.number, unchanged=True)
        scenes.set(frame.origin, scene := _Scene(next(_scenes), cells, now))
        return replace(frame, scene=scene.number, unchanged=False)

    yield mark

"""Whether two frames of a region show much the same, told from very few pixels."""

import math

import numpy as np
from numpy.typing import NDArray

from edgeinfer.vision import Frame

_SIZE = 16, 16
_SAME_SHAPES = 0.3  # the root mean square difference of two sketches, in units of their contrast
_SAME_LIGHT = 2.5  # the ratio of their brightnesses
_LEAST_CONTRAST = 4.0  # of 255. What is fainter is noise, and is not made to look like shapes
_LEAST_LIGHT = 16.0


def sketch_of(frame: Frame) -> bytes:
    """The frame's box in grey. Each pixel is the mean of many, which takes out a night's noise."""
    grey: NDArray[np.float64] = frame.compact().view(_SIZE).mean(axis=2)
    return grey.round().astype(np.uint8).tobytes()


def difference(sketch: bytes, other: bytes) -> float:
    """Under 1 for like frames.

    Contrast is evened out first, since a gate that opens at night changes the pixels very little.
    """
    shapes, light = _shapes_and_light(sketch)
    other_shapes, other_light = _shapes_and_light(other)
    in_shapes = math.sqrt(np.square(shapes - other_shapes).mean()) / _SAME_SHAPES
    in_light = abs(math.log(light / other_light, _SAME_LIGHT))
    return max(in_shapes, in_light)


def _shapes_and_light(sketch: bytes) -> tuple[NDArray[np.float64], float]:
    grey = np.frombuffer(sketch, np.uint8).astype(np.float64)
    light = float(grey.mean())
    return (grey - light) / max(float(grey.std()), _LEAST_CONTRAST), light + _LEAST_LIGHT

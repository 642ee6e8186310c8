"""Resizes a box with fractional edges as Pillow does, with SIMD code where that can serve."""

from functools import lru_cache
from typing import NamedTuple

import pic_scale
from PIL import Image

from edgeinfer.vision.orientation import PixelBox, Size
from edgeinfer.vision.specs import Interpolation

_REDUCING_GAP = 3.0  # a huge image is first averaged in blocks, down to this many times the size
_LEAST_REDUCTION = 1.25  # below it pic-scale cuts its filter noticeably short
_REACH = 2  # of the bicubic filter, in output pixels
_WIDEST_MARGIN = 32
_TOLERANCE = 0.03  # of an output pixel. Rounding to whole pixels changes 1% of top-1 answers


class _Edge(NamedTuple):
    pixel: int  # in the source
    margin: int  # output pixels between it and the wanted edge


def resize(
    image: Image.Image, box: PixelBox, size: Size, interpolation: Interpolation
) -> Image.Image:
    """pic-scale is three times as fast as Pillow, but takes whole pixels only.

    So the box grows until its edges fall on whole pixels of both the source and the output, and
    the margin is cut off afterwards. pic-scale's other filters differ from Pillow's.
    """
    edges = _whole_edges(box, size, image.size) if interpolation == "bicubic" else None
    if edges is None:
        resampling = Image.Resampling[interpolation.upper()]
        return image.resize(size, resampling, box, _REDUCING_GAP)
    (left, top, right, bottom), (width, height) = edges, size
    grown: Image.Image = pic_scale.resize(
        image.crop((left.pixel, top.pixel, right.pixel, bottom.pixel)),
        (left.margin + width + right.margin, top.margin + height + bottom.margin),
        pic_scale.Resampling.BICUBIC,
    )
    return grown.crop((left.margin, top.margin, left.margin + width, top.margin + height))


@lru_cache(maxsize=256)
def _whole_edges(box: PixelBox, size: Size, limits: Size) -> tuple[_Edge, ...] | None:
    left, top, right, bottom = box
    across, down = (right - left) / size[0], (bottom - top) / size[1]
    if min(across, down) < 1 or not _LEAST_REDUCTION <= max(across, down) < 2 * _REDUCING_GAP:
        return None
    edges = map(_whole_edge, box, (-across, -down, across, down), limits * 2)
    found = tuple(filter(None, edges))
    return found if len(found) == len(box) else None


def _whole_edge(edge: float, step: float, limit: int) -> _Edge | None:
    """Steps outwards by output pixels, past the filter's reach or up to the image's border."""
    for margin in range(_WIDEST_MARGIN):
        place = edge + margin * step
        pixel = round(place)
        if not 0 <= pixel <= limit:
            break
        if abs(place - pixel) <= _TOLERANCE * abs(step) and (
            margin >= _REACH or pixel in (0, limit)
        ):
            return _Edge(pixel, margin)
    return None

"""A decoded video frame as a `Picture`: cropped and scaled in YUV, and only then made RGB."""

import threading
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pic_scale
from PIL import Image

from edgeinfer.vision import formats
from edgeinfer.vision.orientation import Orientation, PixelBox, Size
from edgeinfer.vision.pictures import Pixels
from edgeinfer.vision.resize import resize
from edgeinfer.vision.specs import Interpolation

if TYPE_CHECKING:
    from av import VideoFrame

_PLANAR = {  # how many pixels share a colour sample, across and down
    f"yuv{full}{name}p": shared
    for name, shared in {"420": (2, 2), "422": (2, 1), "444": (1, 1)}.items()
    for full in ("", "j")
}
_FULL_RANGE = 2
# Red's and blue's share of the luma, by FFmpeg's colour space. Like FFmpeg, BT.601 for the rest.
_SHARES = {1: (0.2126, 0.0722), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
_TURNS = {  # by quarter turns counter-clockwise
    1: Orientation(Image.Transpose.ROTATE_90, swap=True, mirror_x=True),
    2: Orientation(Image.Transpose.ROTATE_180, mirror_x=True, mirror_y=True),
    3: Orientation(Image.Transpose.ROTATE_270, swap=True, mirror_y=True),
}


class VideoPicture:
    """Nothing is converted until it is rendered. The planes are only read, so threads can share."""

    def __init__(self, frame: "VideoFrame", source: str) -> None:
        self._frame = frame
        self._source = source
        self._lock = threading.Lock()
        self._stored = frame.width, frame.height
        self._orientation = _TURNS.get(round(frame.rotation / 90) % 4, Orientation())

    @property
    def size(self) -> Size:
        return self._orientation.turn(self._stored)

    def render(self, box: PixelBox, size: Size, interpolation: Interpolation) -> Pixels:
        frame, orientation = self._planar(), self._orientation
        left, top, right, bottom = orientation.locate(box, self._stored)
        colour = _PLANAR[frame.format.name]
        bands = []
        for plane, (across, down) in zip(frame.planes, [(1, 1), colour, colour], strict=True):
            shape = plane.width, plane.height
            band = Image.frombuffer("L", shape, plane, "raw", "L", plane.line_size, 1)  # type: ignore[arg-type]
            part = left / across, top / down, right / across, bottom / down
            bands.append(_scale(band, part, orientation.turn(size), interpolation))
        full = frame.color_range == _FULL_RANGE or "j" in frame.format.name
        image = Image.merge("RGB", bands).convert("RGB", _to_rgb(frame.colorspace, full))
        return np.asarray(image if orientation.fix is None else image.transpose(orientation.fix))

    def _planar(self) -> "VideoFrame":
        """Other layouts, such as NV12, YUYV, RGB and 10 bits, are repacked once."""
        with self._lock, formats.blame(self._source):
            layout = self._frame.format
            if layout.is_rgb or layout.has_palette or len(layout.components) < 3:
                self._frame = self._frame.reformat(format="rgb24", threads=1).reformat(
                    format="yuv444p", dst_colorspace="ITU601", dst_color_range="JPEG", threads=1
                )
            elif layout.name not in _PLANAR:
                self._frame = self._frame.reformat(format="yuv420p", threads=1)
            return self._frame


def _scale(
    band: Image.Image, box: PixelBox, size: Size, interpolation: Interpolation
) -> Image.Image:
    """From far larger, whole pixels are close enough, and pic-scale beats averaging in blocks."""
    reductions = (box[2] - box[0]) / size[0], (box[3] - box[1]) / size[1]
    if interpolation != "bicubic" or max(reductions) < 6 or min(reductions) < 3:
        return resize(band, box, size, interpolation)
    scaled: Image.Image = pic_scale.resize(band.crop(box), size, pic_scale.Resampling.BICUBIC)
    return scaled


@cache
def _to_rgb(colorspace: int, full_range: bool) -> tuple[float, ...]:
    """The 3 x 4 matrix from Y, U, V and 1."""
    red, blue = _SHARES.get(colorspace, (0.299, 0.114))
    green = 1 - red - blue
    v, u = 2 * (1 - red), 2 * (1 - blue)
    matrix = np.array([[1, 0, v], [1, -u * blue / green, -v * red / green], [1, u, 0]])
    if not full_range:
        matrix *= 255 / np.array([219, 224, 224])
    offset = -matrix @ [0 if full_range else 16, 128, 128]
    return tuple(np.column_stack([matrix, offset]).ravel().tolist())

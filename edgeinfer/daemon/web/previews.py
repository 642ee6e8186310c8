"""Small pictures for the page and the API."""

import io

from PIL import Image

from edgeinfer.vision import Frame


def small_jpeg(frame: Frame, within: tuple[float, float], quality: int = 85) -> bytes:
    """The frame's box, shrunk if need be to fit `within` a width and a height."""
    left, top, right, bottom = frame.bounds
    across, down = right - left, bottom - top
    scale = min(1, within[0] / across, within[1] / down)
    pixels = frame.view((max(1, round(across * scale)), max(1, round(down * scale))))
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()

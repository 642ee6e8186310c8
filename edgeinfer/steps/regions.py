"""`regions`: several named boxes of one picture."""

from dataclasses import replace

from edgeinfer.errors import ConfigError
from edgeinfer.stream import Stream
from edgeinfer.vision import Box, Frame, ImageLike


def regions(frames: Stream[ImageLike], /, **boxes: Box) -> Stream[Frame]:
    """A frame for each named box. They share the decoding, and the model sees each box whole."""
    if not boxes or not all(isinstance(box, Box) for box in boxes.values()):
        raise ConfigError("regions takes names with boxes, such as door=Box(0.1, 0.2, 0.4, 0.9)")

    def split(image: ImageLike) -> list[Frame]:
        frame = Frame.of(image)
        return [
            Frame(frame.picture, replace(frame.origin, region=name), box)
            for name, box in boxes.items()
        ]

    return frames.flat_map(split, name="regions")

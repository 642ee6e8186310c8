"""Video files, read as fast as they are taken."""

from collections.abc import Iterator

import av
from av.container import InputContainer

from edgeinfer.sources.pace import Pace
from edgeinfer.sources.yuv import VideoPicture
from edgeinfer.vision import Frame, Origin
from edgeinfer.vision.formats import UnusableError, blame

# No playlists and scripts, which would make FFmpeg open other files.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,h264,hevc,mjpeg,jpeg_pipe,dhav"


def open_video(path: str) -> InputContainer:
    options = {"protocol_whitelist": "file", "format_whitelist": _CONTAINERS}
    try:
        return av.open(f"file:{path}", container_options=options, metadata_errors="ignore")
    except (av.InvalidDataError, av.ArgumentError, av.EOFError):
        raise UnusableError("is not a video, or is damaged") from None


def video_stream(container: InputContainer) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream):
        raise UnusableError("has no video")
    return stream


def video_frames(path: str, fps: float | None) -> Iterator[Frame]:
    pace = Pace(fps)
    with blame(path), open_video(path) as container:
        stream = video_stream(container)
        for number, frame in enumerate(container.decode(stream)):
            if pace.take(frame.time):
                yield Frame(VideoPicture(frame, path), Origin(path, number, timestamp=frame.time))

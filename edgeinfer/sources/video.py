"""Decodes video files, as fast as their frames are taken."""

from collections.abc import Generator, Iterator
from typing import IO, Any

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer

from edgeinfer.runtime.cores import usable_cores
from edgeinfer.sources.hwaccel import open_with_hwaccel
from edgeinfer.sources.timeline import Packet, Timeline, repair_timestamps
from edgeinfer.sources.video_display import DisplayReader
from edgeinfer.sources.yuv import VideoPicture
from edgeinfer.stream import stopping
from edgeinfer.vision import Frame, Origin
from edgeinfer.vision.formats import MAX_PIXELS, UnusableError, blame
from edgeinfer.vision.origin import OLD

_OPTIONS = {
    # No playlists and scripts, which would make FFmpeg open other files.
    "protocol_whitelist": "file",
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,h264,hevc,mjpeg,jpeg_pipe,dhav",
    # FFmpeg would take a clock that starts again for one that has wrapped, and add 26 hours.
    "correct_ts_overflow": "0",
}
# A title need not be UTF-8. PyAV 19 allows for that by itself, but needs Python 3.12.
LENIENT: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
_END_TOLERANCE = 0.5  # seconds by which a whole video may end before its stated duration


def video_frames(
    path: str, fps: float | None, file: IO[bytes] | None = None, hwaccel: str | None = None
) -> Generator[Frame, None, None]:
    """Every frame of the video at `path`, or `fps` for each second of it.

    With a `file` to read, `path` is only its name. `hwaccel` is a kind of hardware decoder.
    Damage costs only the frames that it touches, and raises `InputError` after the last frame.
    """
    stop = stopping()
    with blame(path), _open(path, file, hwaccel) as container:
        stream = video_stream(container)
        codec = stream.codec_context
        if codec is None:
            raise UnusableError("has a video codec that is not supported")
        codec.options = {"max_pixels": str(MAX_PIXELS)}
        codec.thread_type = "AUTO"
        codec.thread_count = usable_cores()
        demuxer = _Demuxer(container, stream)
        display = DisplayReader(stream)
        timeline = Timeline(stream, fps)
        is_damaged = False
        for packet in repair_timestamps(demuxer.packets(), stream):
            if stop.is_set():  # at a low rate, the next frame may be far off
                return
            codec.skip_frame = "NONREF" if timeline.skips(packet) else "DEFAULT"
            is_damaged |= packet.is_corrupt
            try:
                frames = codec.decode(packet)
            except av.InvalidDataError:
                is_damaged = True
                continue
            for frame in frames:
                number, seconds = timeline.place(frame)
                display.update(frame)
                if frame.is_corrupt:
                    is_damaged = True
                elif timeline.pace.take(seconds):
                    picture = VideoPicture(frame, path, display.current(codec))
                    origin = Origin(path, number, timestamp=seconds, kind="video", expires=OLD)
                    yield Frame(picture, origin)
        if is_damaged or demuxer.ended_early() or timeline.count == 0:
            raise UnusableError("is damaged or cut short, so frames are missing")


def video_stream(container: InputContainer) -> av.VideoStream:
    """The main video stream of a file or a camera."""
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream):
        raise UnusableError("has no video")
    return stream


def _open(path: str, file: IO[bytes] | None, hwaccel: str | None) -> InputContainer:
    content = f"file:{path}" if file is None else file

    def open_on(hardware: HWAccel | None) -> InputContainer:
        container: InputContainer = av.open(
            content, "r", container_options=_OPTIONS, hwaccel=hardware, **LENIENT
        )
        return container

    try:
        return open_with_hwaccel(open_on, hwaccel, path)
    except (av.InvalidDataError, av.ArgumentError, av.EOFError):
        raise UnusableError("is not a video, or is damaged") from None


class _Demuxer:
    """Reads one stream's packets, and notes how far the file goes."""

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self._container = container
        self._stream = stream
        self._end = 0.0  # in seconds, of any stream: the sound may outlast the pictures

    def packets(self) -> Iterator[Packet]:
        for packet in self._container.demux():
            if packet.pts is not None and packet.time_base:
                end = (packet.pts + (packet.duration or 0)) * packet.time_base
                self._end = max(self._end, float(end))
            if packet.stream.index == self._stream.index:
                yield packet

    def ended_early(self) -> bool:
        """Only Matroska needs this check: its reader takes a cut for the end of the file."""
        if "matroska" not in self._container.format.name:
            return False
        duration = (self._container.duration or 0) / av.time_base
        return self._end < duration - _END_TOLERANCE

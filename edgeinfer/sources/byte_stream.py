"""Live video that comes as one stream of bytes: the body of an HTTP answer, or a TCP connection.

FFmpeg gets only the bytes, and never the URL, so it can open nothing.
"""

from collections.abc import Callable
from contextlib import closing
from http.client import HTTPException
from typing import Any

import av
from av.container import InputContainer

from edgeinfer.network.address import Address
from edgeinfer.network.sockets import StoppableSocket
from edgeinfer.sources.ffmpeg import Packets, live_packets, video_shots
from edgeinfer.sources.live import OfflineError, Shots
from edgeinfer.sources.video import LENIENT
from edgeinfer.stream import stopping

_OPTIONS = {
    # No playlists and scripts, which would make FFmpeg open files and other URLs.
    "protocol_whitelist": "none",
    "format_whitelist": "flv,live_flv,mpegts,mov,matroska,h264,hevc,mjpeg,mpjpeg",
    "analyzeduration": "500000",
    "fpsprobesize": "0",
}
_JPEG_START = b"\xff\xd8"


def tcp_shots(
    address: Address,
    fps: float | None,
    timeout: float,
    hwaccel: str | None,
    name: str,
    patience: float | None = None,
) -> Shots:
    """The pictures of a server that sends video to whoever connects, as `rpicam-vid` does."""
    try:
        with StoppableSocket(address.host, address.port, timeout, stopping()) as socket:
            start = socket.read(4096)
            if not start:
                raise OfflineError.closed()
            unknown = "the port sends no H.264, H.265, MJPEG or MPEG-TS"
            yield from streamed_shots(
                start, socket.read, unknown, fps, timeout, hwaccel, name, patience
            )
    except OSError as error:
        raise OfflineError.of(error) from None


def streamed_shots(
    start: bytes,
    read: Callable[[int], bytes | None],
    unknown: str,
    fps: float | None,
    timeout: float,
    hwaccel: str | None,
    name: str,
    patience: float | None,
) -> Shots:
    """The pictures in `start` and what `read` gives next. `unknown` is the cause for no video."""
    pipe = _Pipe(start, read)
    # FFmpeg would read a megabyte to tell JPEG files from a video of them.
    kind = "mjpeg" if start.startswith(_JPEG_START) else None

    def connect() -> InputContainer:
        file: Any = pipe
        try:
            container: InputContainer = av.open(file, "r", kind, _OPTIONS, **LENIENT)
        except av.FFmpegError:
            raise OfflineError(unknown) from None
        return container

    def read_packets() -> Packets:
        try:
            with closing(live_packets(connect)) as packets:
                for packet in packets:
                    if not pipe.has_ended:  # after which FFmpeg gives out a cut packet
                        yield packet
        except OfflineError as error:
            raise pipe.failure or error from None

    return video_shots(read_packets, fps, timeout, hwaccel, name, patience)


class _Pipe:
    """A file for PyAV. A failure is kept and looks like the end, since PyAV would print it."""

    def __init__(self, start: bytes, read: Callable[[int], bytes | None]) -> None:
        self.has_ended = False
        self.failure: OfflineError | None = None
        self._unread = start
        self._read = read

    def read(self, most: int) -> bytes:
        if not self._unread and not self.has_ended:
            try:
                self._unread = self._read(most) or b""
            except (OSError, HTTPException, ValueError) as error:
                self.failure = OfflineError.of(error)
            self.has_ended = not self._unread
        data = self._unread[:most]
        self._unread = self._unread[most:]
        return data

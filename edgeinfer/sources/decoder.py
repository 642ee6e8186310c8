"""Decodes as little of a live video as the asked rate allows."""

import math
from collections.abc import Iterator

from av import FFmpegError, VideoFrame
from av.video.codeccontext import VideoCodecContext

from edgeinfer import log
from edgeinfer.sources.hwaccel import is_pipelined
from edgeinfer.sources.live import Shot
from edgeinfer.sources.pace import Pace
from edgeinfer.sources.timeline import Packet
from edgeinfer.sources.video_display import AS_STORED, DisplayReader
from edgeinfer.sources.yuv import VideoPicture
from edgeinfer.stream import count_drop
from edgeinfer.throttled_log import ThrottledLog
from edgeinfer.vision.pictures import EncodedPicture

MAX_LAG = 0.5  # seconds that a packet may wait for the decoder
_MAX_HELD = 600  # packets
_MAX_DELAY = 64  # packets between one going in and its frame coming out


class LiveDecoder:
    """Gives `fps` pictures a second from the packets of the camera called `name`.

    A key frame needs no other, so it stands in for any frame that is due within half an interval.
    While the next key frame is expected to do so, packets are held and not decoded. If it comes,
    they are thrown away. If it is late, they are decoded after all, and the rate is kept.
    """

    def __init__(
        self, codec: VideoCodecContext, display: DisplayReader, name: str, fps: float | None
    ) -> None:
        self._codec = codec
        self._display = display
        self._name = name
        self._pace = Pace(fps)
        # By which a key frame may be early or late. Without any, each packet is decoded in turn.
        self._slack = 0.0 if is_pipelined(codec) else self._pace.interval / 2
        # Each packet of MJPEG is a JPEG file, but that does not say how the video is shown.
        self._passes_jpegs = codec.name == "mjpeg" and display.current(codec) == AS_STORED
        self._last_key = -math.inf  # when it arrived
        self._next_key = math.inf  # when it is expected
        self._held: list[Packet] = []
        self._needs_key = True  # a packet is missing, so nothing decodes before the next key frame
        self._arrivals: dict[int | None, float] = {}  # of the latest packets, by their timestamps
        self._last_shot = -math.inf
        self._has_lagged = False
        self._drops = Pace(fps)  # of the frames that were due while it caught up
        self._lag = ThrottledLog(
            "decoding cannot keep up, so it skips to key frames; use the camera's substream",
            source=name,
        )

    def feed(self, packet: Packet, arrived: float, now: float) -> Iterator[Shot]:
        """Take the next packet, and give a picture if one is due. The times are monotonic."""
        if self._passes_jpegs:
            if self._pace.take(arrived):
                yield Shot(EncodedPicture(bytes(packet), self._name), arrived)
            return

        is_key = packet.is_keyframe
        if is_key:
            self._next_key = arrived + (arrived - self._last_key)
            self._last_key = arrived
        if now - arrived > MAX_LAG:
            self._fall_behind()
        elif is_key and (self._needs_key or self._held):
            self._codec.flush_buffers()
            self._held = []
            self._needs_key = False
        if self._needs_key:
            if self._has_lagged and self._pace.is_due(arrived) and self._drops.take(arrived):
                count_drop()
            return

        self._held.append(packet)
        self._note_arrival(packet, arrived)
        if is_key and self._pace.is_due(arrived + self._slack):
            yield from self._show(self._decode_key(packet, arrived), arrived)
        elif not self._next_key_will_do(arrived, self._pace.due):
            is_due = self._pace.is_due(arrived)
            frames = self._decode_held(is_last_wanted=is_due)
            if is_due:
                yield from self._show(frames, arrived)

    def _decode_key(self, packet: Packet, arrived: float) -> list[VideoFrame]:
        """For a key frame that is due."""
        pace = self._pace
        if abs(arrived - pace.due) < self._slack / 4:
            pace.due = arrived  # follows the drift of the camera's clock
        next_due = max(pace.due, arrived - self._slack) + pace.interval
        if not self._next_key_will_do(arrived, next_due):
            return self._decode_held(is_last_wanted=True)
        # Draining gives the picture now, which B-frames would hold back for seconds. The packet
        # stays held, in case the next key frame is late.
        frames = self._decode(packet) + self._decode(None)
        self._codec.flush_buffers()
        return frames

    def _next_key_will_do(self, now: float, due: float) -> bool:
        """Whether it is expected in time to stand in for the frame that is `due` then."""
        if self._slack == 0 or len(self._held) >= _MAX_HELD:
            return False
        return max(now, self._next_key) <= due + self._slack

    def _decode_held(self, *, is_last_wanted: bool) -> list[VideoFrame]:
        """Catch up, skipping the frames that nothing needs. Gives the last that came out."""
        held = self._held
        self._held = []
        newest: list[VideoFrame] = []
        for packet in held:
            is_wanted = is_last_wanted and packet is held[-1]
            self._codec.skip_frame = "DEFAULT" if is_wanted else "NONREF"
            frames = self._decode(packet)
            if frames:
                newest = frames
        return newest

    def _decode(self, packet: "Packet | None") -> list[VideoFrame]:
        try:
            frames = self._codec.decode(packet)
        except FFmpegError as error:
            log.debug("packet skipped", source=self._name, cause=error.strerror)
            return []
        for frame in frames:
            self._display.update(frame)
        return [frame for frame in frames if not frame.is_corrupt]

    def _note_arrival(self, packet: Packet, arrived: float) -> None:
        self._arrivals[packet.pts] = arrived
        if len(self._arrivals) > _MAX_DELAY:
            oldest = next(iter(self._arrivals))
            del self._arrivals[oldest]

    def _show(self, frames: list[VideoFrame], now: float) -> Iterator[Shot]:
        if not frames:
            return
        frame = frames[-1]
        self._pace.advance(now)
        # Frames come out in another order than packets, but their times must not run back.
        self._last_shot = max(self._last_shot + 1e-6, self._arrivals.get(frame.pts, now))
        display = self._display.current(self._codec)
        yield Shot(VideoPicture(frame, self._name, display), self._last_shot)

    def _fall_behind(self) -> None:
        self._held = []
        self._needs_key = True
        self._has_lagged = True
        self._lag.note()

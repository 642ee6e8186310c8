"""Decodes as little of a live video as the asked rate allows."""

import heapq
import math
from collections import deque
from collections.abc import Iterator

from av import FFmpegError, VideoFrame
from av.video.codeccontext import VideoCodecContext

from edgeinfer import log
from edgeinfer.sources.hwaccel import is_pipelined, software_codecs
from edgeinfer.sources.kept import KeptPicture, PacketGroup
from edgeinfer.sources.live import Shot
from edgeinfer.sources.pace import Pace
from edgeinfer.sources.patience import KEY_JITTER, MAX_KEPT_BYTES, KeyFrameAdvice
from edgeinfer.sources.timeline import Packet
from edgeinfer.sources.video_display import AS_STORED, DisplayReader
from edgeinfer.sources.yuv import VideoPicture
from edgeinfer.stream import count_drop
from edgeinfer.throttled_log import ThrottledLog
from edgeinfer.vision.pictures import EncodedPicture, Picture

MAX_LAG = 0.5  # seconds that a packet may wait for the decoder
_MAX_HELD = 600  # packets
_MAX_DELAY = 64  # packets between one going in and its frame coming out


class _Kept:
    """The packets since a key frame, as pictures in the order in which they are shown."""

    def __init__(
        self, group: PacketGroup, packet: Packet, key: Picture, reorder_depth: int
    ) -> None:
        self.group = group
        self.key = key
        self._key_pts = packet.pts
        self._reorder_depth = reorder_depth
        self._early: list[tuple[int, int, KeptPicture]] = []  # a heap, by timestamp
        self._arrivals = deque[float]()  # the nth picture to be shown has the nth of these times
        group.add(packet)

    def add(self, packet: Packet, arrived: float) -> Shot | None:
        """Keep `packet`. Gives the picture that a decoder would give now, if any."""
        picture = self.group.add(packet)
        if self._is_leading(packet):
            return None
        self._arrivals.append(arrived)
        heapq.heappush(self._early, (packet.pts or 0, self.group.nbytes, picture))
        if len(self._early) <= self._reorder_depth:
            return None
        *_, picture = heapq.heappop(self._early)
        return Shot(picture, self._arrivals.popleft(), self.key)

    def _is_leading(self, packet: Packet) -> bool:
        """Whether it is shown before the key frame, and so may need the group before."""
        if not self._reorder_depth or packet.pts is None or self._key_pts is None:
            return False
        return packet.pts < self._key_pts


class LiveDecoder:
    """Gives `fps` pictures a second from the packets of the camera called `name`.

    A key frame needs no other, so it stands in for any frame that is due within half an interval.
    While the next key frame is expected to do so, packets are held and not decoded. If it comes,
    they are thrown away. If it is late, they are decoded after all, and the rate is kept.

    With `patience`, only key frames are decoded while they come within so many seconds. The
    pictures between them are given too, but decode when they are asked for their pixels.
    """

    def __init__(
        self,
        codec: VideoCodecContext,
        display: DisplayReader,
        name: str,
        fps: float | None,
        patience: float | None = None,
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
        self._patience = patience
        self._kept: _Kept | None = None
        self._advice = KeyFrameAdvice(name, patience) if patience else None

    def feed(self, packet: Packet, arrived: float, now: float) -> Iterator[Shot]:
        """Take the next packet, and give a picture if one is due. The times are monotonic."""
        if self._passes_jpegs:
            if self._pace.take(arrived):
                yield Shot(EncodedPicture(bytes(packet), self._name), arrived)
            return

        is_key = packet.is_keyframe
        key_interval = arrived - self._last_key
        if self._kept and not (is_key or self._may_keep_more(self._kept, key_interval)):
            self._kept = None  # its packets are still held, and are decoded after all
        if self._advice and self._can_keep(packet):
            is_saving = self._kept is not None or key_interval <= self._pace.interval
            self._advice.note(arrived, has_saved=is_key and is_saving)
        if is_key:
            self._kept = None
            self._next_key = arrived + key_interval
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
        if is_key and self._can_keep(packet) and self._may_keep(key_interval):
            yield from self._start_keeping(packet, arrived)
        elif self._kept:
            yield from self._keep(self._kept, packet, arrived)
        elif is_key and self._pace.is_due(arrived + self._slack):
            yield from self._show(self._decode_key(packet, arrived), arrived)
        elif not self._next_key_will_do(arrived, self._pace.due):
            is_due = self._pace.is_due(arrived)
            frames = self._decode_held(is_last_wanted=is_due)
            if is_due:
                yield from self._show(frames, arrived)

    def _can_keep(self, packet: Packet) -> bool:
        """Without timestamps, only decoding tells the order in which B-frames are shown."""
        is_order_known = packet.pts is not None or not self._codec.reorder_depth
        return is_order_known and not is_pipelined(self._codec)

    def _may_keep(self, key_interval: float) -> bool:
        """Whether to keep the packets after a key frame that came so long after the last."""
        if self._patience is None:
            return False
        if key_interval == math.inf:  # the first
            key_interval = self._patience
        # At a lower rate than theirs, key frames are all that is decoded anyway.
        return self._pace.interval < key_interval <= self._patience + KEY_JITTER

    def _may_keep_more(self, kept: _Kept, since_key: float) -> bool:
        assert self._patience
        return since_key <= self._patience + KEY_JITTER and kept.group.nbytes <= MAX_KEPT_BYTES

    def _start_keeping(self, packet: Packet, arrived: float) -> Iterator[Shot]:
        self._follow_drift(arrived)
        self._codec.flush_buffers()  # of the frames before it, if those were decoded
        for shot in self._show(self._decode_alone(packet), arrived):
            display = self._display.current(self._codec)
            new_codec = software_codecs(self._codec)
            group = PacketGroup(new_codec, self._name, display, shot.picture.size)
            if self._can_keep(packet):  # which the first key frame has only now shown
                self._kept = _Kept(group, packet, shot.picture, self._codec.reorder_depth)
            yield shot._replace(key=shot.picture)

    def _keep(self, kept: _Kept, packet: Packet, arrived: float) -> Iterator[Shot]:
        shot = kept.add(packet, arrived)
        if shot is None or self._next_key_will_do(arrived, self._pace.due):
            return
        if self._pace.take(shot.arrived):
            self._last_shot = max(self._last_shot + 1e-6, shot.arrived)
            yield shot._replace(arrived=self._last_shot)

    def _follow_drift(self, key_arrived: float) -> None:
        """Keep the rate in step with the camera's clock."""
        if abs(key_arrived - self._pace.due) < self._slack / 4:
            self._pace.due = key_arrived

    def _decode_key(self, packet: Packet, arrived: float) -> list[VideoFrame]:
        """For a key frame that is due."""
        pace = self._pace
        self._follow_drift(arrived)
        next_due = max(pace.due, arrived - self._slack) + pace.interval
        if not self._next_key_will_do(arrived, next_due):
            return self._decode_held(is_last_wanted=True)
        return self._decode_alone(packet)

    def _decode_alone(self, key: Packet) -> list[VideoFrame]:
        # Draining gives the picture now, which B-frames would hold back for seconds. The packet
        # stays held, in case the next key frame is late.
        frames = self._decode(key) + self._decode(None)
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
        self._kept = None
        self._held = []
        self._needs_key = True
        self._has_lagged = True
        self._lag.note()

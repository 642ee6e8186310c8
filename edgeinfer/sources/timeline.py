"""A recording's own time, which never runs back, whatever the recorder's clock did."""

import heapq
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import av

from edgeinfer.sources.pace import Pace

Packet: TypeAlias = "av.Packet[Any]"

JUMP_SECONDS = 1.0  # a smaller step back is jitter, or the reordering of frames
_USUAL_RATE = 25  # frames a second, for a video that does not say


def repair_timestamps(packets: Iterable[Packet], stream: av.VideoStream) -> Iterator[Packet]:
    """The packets of `stream`, with timestamps that go on where the clock started again.

    A clock that jumps forward cannot be told from a pause in the recording, so a gap is kept.
    """
    tick = stream.time_base or 1
    jump = round(JUMP_SECONDS / tick)
    frame_ticks = max(1, round(_frame_seconds(stream) / tick))
    offset = 0
    latest_pts: int | None = None  # as repaired
    last_dts: int | None = None  # as stored
    for packet, following in itertools.pairwise(itertools.chain(packets, [None])):
        assert packet is not None
        if packet.pts is None:
            yield packet
            continue
        pts = packet.pts + offset
        next_dts = None if following is None else following.dts
        is_stray = _is_stray(last_dts, packet.dts, next_dts, jump)
        if latest_pts is not None:
            follow_on = latest_pts + frame_ticks
            # A key frame is shown after all before it, which reveals even a short step back.
            is_early_key = packet.is_keyframe and pts < latest_pts
            if is_stray:
                pts = follow_on
            elif is_early_key or _runs_back(last_dts, packet.dts, jump):
                offset += follow_on - pts
                pts = follow_on
        if not is_stray:
            last_dts = packet.dts
        latest_pts = pts if latest_pts is None else max(latest_pts, pts)
        packet.pts = pts
        yield packet


def _runs_back(earlier: int | None, later: int | None, jump: int) -> bool:
    return earlier is not None and later is not None and later < earlier - jump


def _is_stray(before: int | None, dts: int | None, after: int | None, jump: int) -> bool:
    """Whether one timestamp is damaged: its neighbours are in order, and it is far from both."""
    if before is None or after is None or after < before:
        return False
    return _runs_back(before, dts, jump) or _runs_back(dts, after, jump)


class Choice(NamedTuple):
    """A wanted frame."""

    packet: Packet
    number: int
    seconds: float


class Timeline:
    """Numbers and times a video's frames, and chooses `fps` of them for each second."""

    def __init__(self, stream: av.VideoStream, fps: float | None) -> None:
        self.pace = Pace(fps)
        self.count = 0  # of the frames so far, also those that the decoder was told to skip
        self._start = stream.start_time or 0
        self._tick = stream.time_base or 0
        self._frame_seconds = _frame_seconds(stream)
        self._now = -math.inf
        self._skipped: list[float] = []  # a heap of times

    def skips(self, packet: Packet) -> bool:
        """Whether the packet's frame is unwanted. If so, it is counted without being decoded."""
        if packet.pts is None or packet.is_discard:
            return False
        seconds = self._seconds(packet.pts)
        if seconds <= self._now or self.pace.is_due(seconds):
            return False
        heapq.heappush(self._skipped, seconds)
        return True

    def place(self, frame: av.VideoFrame) -> tuple[int, float]:
        """The number of the next decoded frame, and its time in seconds."""
        if frame.pts is None:  # as in a bare stream
            self._now = max(0.0, self._now + self._frame_seconds)
        else:
            self._now = max(self._now, self._seconds(frame.pts))
        while self._skipped and self._skipped[0] <= self._now:
            # The decoder keeps an unwanted frame if others need it, and then it is this one.
            if heapq.heappop(self._skipped) < self._now:
                self.count += 1
        number = self.count
        self.count += 1
        return number, self._now

    def choose(self, shown: Sequence[Packet], next_key: "Packet | None") -> list[Choice]:
        """Count the frames of a group without decoding them, and give those that are wanted.

        A key frame needs no other, so the nearest stands in for a frame within half an interval.
        """
        pace = self.pace
        slack = pace.interval / 2
        next_key_at = math.inf if next_key is None else self._seconds(next_key.pts or 0)
        if next_key is None and shown and not pace.is_due(self._seconds(shown[-1].pts or 0)):
            slack = 0.0  # the video ends before the frame that the key frame would stand in for
        chosen = []
        for packet in shown:
            now = self._now = max(self._now, self._seconds(packet.pts or 0))
            wait = next_key_at - pace.due
            if packet.is_keyframe:
                is_wanted = pace.is_due(now + min(slack, abs(wait)))
            else:
                is_wanted = pace.is_due(now) and (wait > slack or not slack)
            if is_wanted:
                pace.advance(now)
                chosen.append(Choice(packet, self.count, now))
            self.count += 1
        return chosen

    def seconds_between(self, earlier: Packet, later: Packet) -> float:
        return self._seconds(later.pts or 0) - self._seconds(earlier.pts or 0)

    def _seconds(self, pts: int) -> float:
        return float((pts - self._start) * self._tick)


def _frame_seconds(stream: av.VideoStream) -> float:
    return float(1 / (stream.guessed_rate or _USUAL_RATE))

"""Follows boxes from one frame to the next, so that the views of one thing share a track."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from edgeinfer.vision import Box

HIDDEN_SECONDS = 2.0  # for which a track outlasts its thing, as behind a post

_REACH = 1.0  # in its own sizes: how far from where it was expected a thing may turn up
_FIRST_REACH = 4.0  # the same, for a thing whose speed is not known yet
_FASTEST = 4.0  # pictures a second
_COVERED = 0.5  # of a track's box, within another thing's: the two have merged

_numbers = itertools.count(1)


@dataclass(eq=False)
class Track:
    """Its boxes are in fractions of the picture, and its times are in seconds."""

    box: Box
    first_seen: float
    last_seen: float
    number: int = field(default_factory=lambda: next(_numbers))
    last_covered: float = -math.inf
    sightings: int = 1
    velocity: tuple[float, float] = (0.0, 0.0)

    @property
    def age(self) -> float:
        return self.last_seen - self.first_seen

    def distance_to(self, box: Box, now: float, share_of_speed: float) -> float:
        """How far `box` is from where it would have got to by `now`, in their own sizes."""
        seconds = (now - self.last_seen) * share_of_speed
        (x, y), (last_x, last_y) = centre(box), centre(self.box)
        across = x - last_x - self.velocity[0] * seconds
        down = y - last_y - self.velocity[1] * seconds
        width = max(box.right - box.left, self.box.right - self.box.left)
        height = max(box.bottom - box.top, self.box.bottom - self.box.top)
        return math.hypot(across / width, down / height)

    def move_to(self, box: Box, now: float) -> None:
        seconds = now - self.last_seen
        if seconds > 0:
            (old_x, old_y), (x, y) = centre(self.box), centre(box)
            # A mean over about half a second, since the edges of a box are unsteady.
            weight = 1.0 if self.sightings == 1 else min(seconds / 0.5, 1.0)
            speed_x, speed_y = self.velocity
            self.velocity = (
                speed_x + weight * ((x - old_x) / seconds - speed_x),
                speed_y + weight * ((y - old_y) / seconds - speed_y),
            )
        self.box = box
        self.last_seen = now
        self.sightings += 1


class Tracker:
    """The tracks of one place."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._last_update: float | None = None

    def update(self, boxes: Sequence[Box], now: float) -> list[Track]:
        """Give the track of each of `boxes`, which may be a new one."""
        # A slow camera's track must last from one frame to the next.
        self.tracks = [track for track in self.tracks if self._goes_on(track, now)]
        self._last_update = now
        matched = self._match(boxes, now)
        for track in self.tracks:
            # Two things that touch are one box for a while, and both are still there.
            if any(overlap(track.box, boxes[i]) >= _COVERED * area(track.box) for i in matched):
                track.last_covered = now
        for index, box in enumerate(boxes):
            if index in matched:
                matched[index].move_to(box, now)
            else:
                matched[index] = Track(box, first_seen=now, last_seen=now)
                self.tracks.append(matched[index])
        return [matched[index] for index in range(len(boxes))]

    def _goes_on(self, track: Track, now: float) -> bool:
        last_there = max(track.last_seen, track.last_covered)
        return last_there == self._last_update or now - last_there <= HIDDEN_SECONDS

    def _match(self, boxes: Sequence[Box], now: float) -> dict[int, Track]:
        """Pair boxes, by their index, with tracks. The best fit goes first."""
        pairs = []
        for track in self.tracks:
            for index, box in enumerate(boxes):
                misfit = _misfit(track, box, now)
                if misfit is not None:
                    pairs.append((misfit, index, track))
        matched: dict[int, Track] = {}
        for _, index, track in sorted(pairs, key=lambda pair: pair[0]):
            if index not in matched and track not in matched.values():
                matched[index] = track
        return matched


def _misfit(track: Track, box: Box, now: float) -> float | None:
    """How badly `box` continues `track`, or None if it cannot."""
    # It may have stopped. Or it is faster than it seemed while it slid behind something.
    distance, detour = min(
        (track.distance_to(box, now, share_of_speed), abs(1 - share_of_speed) / 4)
        for share_of_speed in (0, 1, 1.5, 2)
    )
    growth = abs(math.log(area(box) / area(track.box)))
    seconds = now - track.last_seen
    is_new_and_alike = track.sightings == 1 and seconds <= 0.5 and growth < 1.5
    is_possible = math.dist(centre(box), centre(track.box)) <= _FASTEST * seconds
    reach = _FIRST_REACH if is_new_and_alike and is_possible else _REACH
    return distance + detour + growth / 2 if distance <= reach else None


def centre(box: Box) -> tuple[float, float]:
    return (box.left + box.right) / 2, (box.top + box.bottom) / 2


def area(box: Box) -> float:
    return (box.right - box.left) * (box.bottom - box.top)


def union(a: Box, b: Box) -> Box:
    return Box(
        min(a.left, b.left), min(a.top, b.top), max(a.right, b.right), max(a.bottom, b.bottom)
    )


def overlap(a: Box, b: Box) -> float:
    """The area that both cover."""
    width = min(a.right, b.right) - max(a.left, b.left)
    height = min(a.bottom, b.bottom) - max(a.top, b.top)
    return max(width, 0) * max(height, 0)

"""Finds the things in one place of a camera or a video."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgeinfer.findings import Look
from edgeinfer.steps.cells import mask_of
from edgeinfer.steps.finding import Finder, Thing
from edgeinfer.steps.motion.background import Background
from edgeinfer.steps.motion.blobs import Blob, blobs_of
from edgeinfer.steps.motion.comparison import Cells
from edgeinfer.steps.motion.scenes import Scene, SceneMemory
from edgeinfer.steps.motion.stationary import Stationary, StationaryThings
from edgeinfer.steps.tracking import Track, area, overlap, union
from edgeinfer.stream import Notice
from edgeinfer.vision import Box, Frame
from edgeinfer.vision.origin import WHOLE

STILL_SECONDS = 90.0  # after which what has not moved is stationary, and joins the background
LONGEST_STAY = 900.0  # and the same for what never rests, such as a flag
_LEFTOVER_SECONDS = 2.0  # after which a trace of a visit is background, and does not count
_SCENERY_SECONDS = 5.0  # and for a speck, or for scenery that has shifted, like a sagging branch
_SETTLING_SECONDS = 1.0  # after a change of the scene, while exposure and focus hunt
_LONGEST_GAP = 1800.0  # between two frames. After that the background is out of date
_SAVE_SECONDS = 600.0  # between two saves of a scene in which nothing has stopped or left
_SAVE_CHANGES_SECONDS = 10.0  # and of one in which something has

_SAME_PLACE = 0.75  # the share of their union that two boxes have in common
_KNOWN_SECONDS = 0.5  # for which a thing must have been followed to get the benefit of the doubt
_SAME_THING = 0.4
_SPECK_CELLS = 25
_WOBBLE = 0.012  # of the picture: about a cell, by which any edge comes and goes
_SCRAP = 0.15  # of the largest that a thing has lately been
_PART_GAP = 0.3  # of a followed thing's size: how far apart its parts may lie
_NEW_PART_GAP = 0.1
_STIRRING_GAP = 1.2
_YOUNG_SECONDS = 10.0  # of a background, which may still hold a subject of the first frame


@dataclass
class _Group:
    """The blobs that are taken for one thing."""

    box: Box
    main: Box  # of its largest blob
    track: Track | None  # the one that was last in that spot
    blobs: list[Blob]

    def takes(self, box: Box, track: Track | None, aspect: float) -> bool:
        """Whether a smaller blob is a part of it. One of like size is rather a second thing."""
        if track and self.track and track is not self.track:
            return False
        is_lesser_part = track and track is self.track and area(box) < area(self.main) / 2
        if is_lesser_part and _gap(self.main, box, aspect) <= _PART_GAP:
            return True
        return _gap(self.box, box, aspect) <= _NEW_PART_GAP

    def stirs_with(self, blob: Blob, box: Box, aspect: float) -> bool:
        """A thing that was in the first frame shows at first only where it comes and goes."""
        is_stirring = blob.is_stirring or self.blobs[0].is_stirring
        return is_stirring and _gap(self.main, box, aspect) <= _STIRRING_GAP


@dataclass
class _Rest:
    """Where a track has stayed, and since when."""

    box: Box
    since: float
    largest: float  # area that the track has had of late


class MovingPlace:
    def __init__(self, ignore: Sequence[Box], memory: SceneMemory | None = None) -> None:
        self._ignore = ignore
        self._memory = memory
        self._finder = Finder()
        self._background: Background | None = None
        self._previous: Cells | None = None
        self._last_look = 0.0
        self._settled_at = 0.0
        self._rests: dict[Track, _Rest] = {}
        self._followed: list[_Group] = []  # in the last look
        self._stationary = StationaryThings()
        self._saved: list[Stationary] = []
        self._saved_at = -math.inf

    def look(self, frame: Frame, cells: Cells, now: float) -> list[Frame | Notice]:
        """A frame for each thing that is not background, and the notice of this look."""
        if self._background is None:
            self._recall(frame, now)
        self._stationary.check(cells, seconds=max(now - self._last_look, 0))
        things = self._things(frame, cells, now)
        self._previous = cells
        self._last_look = now
        *frames, look = self._finder.follow(frame, things or [], now, is_sure=things is not None)
        self._note_rests(now)
        has_changed = self._stationary.things != self._saved
        if now - self._saved_at >= (_SAVE_CHANGES_SECONDS if has_changed else _SAVE_SECONDS):
            self._save()
        assert isinstance(look, Look)
        return [*frames, self._with_stationary(look)]

    def interrupt(self) -> None:
        """No frames come for now. That ends the tracks, but their things may well stay."""
        self._keep_followed()
        self._finder = Finder()
        self._previous = None
        if self._last_look != self._saved_at or self._stationary.things != self._saved:
            self._save()

    def _with_stationary(self, look: Look) -> Look:
        stationary = self._stationary
        tracks = self._finder.tracker.tracks
        resumed = frozenset(stationary.resumed)
        stationary.note(tracks)
        is_sure = look.is_sure and stationary.are_all_seen
        return replace(
            look, is_sure=is_sure, stationary=stationary.present(tracks), resumed=resumed
        )

    def _recall(self, frame: Frame, now: float) -> None:
        self._last_look = now
        scene = self._memory.load() if self._memory else None
        if scene is None:
            return
        self._stationary = StationaryThings(scene.stationary)
        self._stationary.remove_within(mask_of(self._ignore, frame, scene.background.shape))
        if abs(scene.age) <= _LONGEST_GAP:
            self._background = Background(scene.background)

    def _save(self) -> None:
        self._saved = list(self._stationary.things)
        self._saved_at = self._last_look
        if self._memory and self._background:
            self._memory.save(Scene(self._background.cells, self._saved))

    def _keep_followed(self) -> None:
        """Note the things in sight as stationary, since a new background would hide them."""
        for group in self._followed:
            if group.track and group.track.age >= _KNOWN_SECONDS:
                self._stationary.add(Stationary.of(group.box, group.blobs))
        self._followed = []

    def _start_afresh(self, cells: Cells) -> None:
        self._keep_followed()
        self._stationary.check(cells, seconds=0)
        self._background = Background(cells)

    def _things(self, frame: Frame, cells: Cells, now: float) -> list[Thing] | None:
        """None if there is no background to tell by."""
        background = self._background
        seconds = now - self._last_look
        is_stale = not 0 <= seconds <= _LONGEST_GAP or now < self._settled_at
        if background is None or is_stale or cells.shape != background.cells.shape:
            self._start_afresh(cells)
            return None
        comparison = background.compare(cells)
        changed = comparison.changed
        replaced = background.replaced(comparison)
        if self._ignore:
            watched = 1 - mask_of(self._ignore, frame, cells.shape)
            changed &= watched
            replaced &= watched
        if background.is_another_scene(comparison, changed):
            self._start_afresh(cells)
            self._settled_at = now + _SETTLING_SECONDS
            return None

        blobs = []
        for blob in blobs_of(comparison, changed, replaced):
            if (
                blob.is_ghost
                and self._previous is not None
                and blob.share_like(self._previous) > 0.9
            ):
                background.absorb(blob)
            elif self._is_thing(blob, frame):
                blobs.append(blob)
        self._followed = self._sort_out(self._group(blobs, frame), now)
        things = [Thing(group.box) for group in self._followed]
        covering = [blob for group in self._followed for blob in group.blobs]
        missed = [
            track.box
            for track in self._finder.tracker.tracks
            if track.age >= _KNOWN_SECONDS
            and not any(overlap(track.box, thing.box) for thing in things)
        ]
        background.learn(comparison, covering, mask_of(missed, frame, cells.shape), seconds)
        return things

    def _sort_out(self, groups: list[_Group], now: float) -> list[_Group]:
        """Give the groups to follow, and take those that have come to rest into the background."""
        assert self._background
        gone = self._stationary.remove_gone([group.box for group in groups])
        followed = []
        for group in groups:
            is_vacated = any(one.holds(group.box) for one in gone)
            has_stopped = not is_vacated and self._has_stopped(group, now)
            if has_stopped:
                self._stationary.add(Stationary.of(group.box, group.blobs))
            if is_vacated or has_stopped or self._is_scenery(group, now):
                for blob in group.blobs:
                    self._background.absorb(blob)
            elif group.track or any(blob.is_new and not blob.is_ghost for blob in group.blobs):
                followed.append(group)
        return followed

    def _is_thing(self, blob: Blob, frame: Frame) -> bool:
        if not blob.is_light:
            return True
        # In dim light, a thing that is well known may be as soft as a shadow.
        box = blob.box.within(frame.box or WHOLE)
        track = self._track_at(box)
        if track is None or track.age < _KNOWN_SECONDS or blob.keeps_texture:
            return False
        return _likeness(track.box, box) >= _SAME_THING

    def _group(self, blobs: list[Blob], frame: Frame) -> list[_Group]:
        """A thing falls into parts where it has the background's colour."""
        width, height = frame.picture.size
        assert self._background
        is_young = self._background.age < _YOUNG_SECONDS
        groups: list[_Group] = []
        for blob in blobs:
            box = blob.box.within(frame.box or WHOLE)
            track = self._track_at(box)
            whole = next((one for one in groups if one.takes(box, track, width / height)), None)
            if whole is None and is_young:
                whole = next(
                    (one for one in groups if one.stirs_with(blob, box, width / height)), None
                )
            if whole is None and blob.is_stirring:
                whole = next((one for one in groups if self._stationary.joins(one.box, box)), None)
            if whole is None:
                groups.append(_Group(box, box, track, [blob]))
            else:
                whole.box = union(whole.box, box)
                whole.track = whole.track or track
                whole.blobs.append(blob)
        return groups

    def _track_at(self, box: Box) -> Track | None:
        tracks = [one for one in self._finder.tracker.tracks if overlap(one.box, box) > 0]
        return max(tracks, key=lambda track: _likeness(track.box, box), default=None)

    def _rested(self, group: _Group, now: float) -> float:
        """The seconds for which it has stayed where it is."""
        rest = self._rests.get(group.track) if group.track else None
        return now - rest.since if rest and _has_stayed(rest.box, group.box) else 0

    def _has_stopped(self, group: _Group, now: float) -> bool:
        track = group.track
        if track is None:
            return False
        if self._rested(group, now) >= STILL_SECONDS or now - track.first_seen >= LONGEST_STAY:
            return True
        # However little a stationary thing has shifted, it must be known in its new pose.
        has_shifted = any(
            track.number in one.stirred and one.may_be(group.box) for one in self._stationary.things
        )
        return has_shifted and self._is_scenery(group, now)

    def _is_scenery(self, group: _Group, now: float) -> bool:
        rested = self._rested(group, now)
        if group.track is None or rested < _LEFTOVER_SECONDS:
            return False
        is_speck = sum(blob.mask.sum() for blob in group.blobs) < _SPECK_CELLS
        if rested >= _SCENERY_SECONDS and (is_speck or not any(one.is_new for one in group.blobs)):
            return True
        return self._is_leftover(group, self._rests[group.track])

    def _is_leftover(self, group: _Group, rest: _Rest) -> bool:
        """A scrap of what was followed, or a thing that was put back where it had been."""
        assert self._background
        if area(group.box) < _SCRAP * rest.largest:
            return True
        was_carried = area(group.box) < rest.largest / 2  # unlike a bird that returns to its perch
        return was_carried and all(map(self._background.had, group.blobs))

    def _note_rests(self, now: float) -> None:
        rests = {}
        for track in self._finder.tracker.tracks:
            rest = self._rests.get(track)
            if rest is None:  # it may have broken off another
                near = [one for one in self._rests.values() if _gap(one.box, track.box) < _PART_GAP]
                rest = _Rest(track.box, now, max((one.largest for one in near), default=0))
            elif not _has_stayed(rest.box, track.box):
                # What shrinks step by step is going away, and is no scrap of itself.
                rest = _Rest(track.box, now, max(rest.largest * _SAME_PLACE, area(rest.box)))
            rest.largest = max(rest.largest, area(track.box))
            rests[track] = rest
        self._rests = rests


def _has_stayed(a: Box, b: Box) -> bool:
    shift = max(
        abs(a.left - b.left), abs(a.top - b.top), abs(a.right - b.right), abs(a.bottom - b.bottom)
    )
    return shift <= _WOBBLE or _likeness(a, b) >= _SAME_PLACE


def _likeness(a: Box, b: Box) -> float:
    common = overlap(a, b)
    return common / (area(a) + area(b) - common)


def _gap(large: Box, small: Box, aspect: float = 1) -> float:
    """The distance between two boxes, as a share of the first one's longer side."""
    across = (max(large.left, small.left) - min(large.right, small.right)) * aspect
    down = max(large.top, small.top) - min(large.bottom, small.bottom)
    return max(across, down, 0) / max((large.right - large.left) * aspect, large.bottom - large.top)

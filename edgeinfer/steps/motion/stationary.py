"""The things that have stopped and joined the background, but are still there.

Each is known by its edges and by those of the ground that it hides, since edges outlast a change
of light as colours do not.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

import cv2
import numpy as np

from edgeinfer.findings import StillThing
from edgeinfer.steps.motion.blobs import Blob
from edgeinfer.steps.motion.comparison import (
    NEIGHBOURS,
    Cells,
    Mask,
    Plane,
    greatest_channel,
    share_in_colour,
)
from edgeinfer.steps.tracking import HIDDEN_SECONDS, Track, area, overlap, union
from edgeinfer.vision import Box

SCENERY_AFTER = 24 * 3600.0  # seconds of watching, so that a moved chair does not count for ever
_MOST_THINGS = 16

_OUTLINE = np.ones((5, 5), np.uint8)
_BLACK = 16.0  # of 255. It is added, so that the noise of the dark makes no edges
_STEPS = 100.0  # of an edge across which the brightness grows e-fold
_FAINT = 2.0  # of those steps
_STILL_THERE = 0.7  # of the misfit to the ground, which that to the thing must stay under
_GONE = 0.4  # and the reverse. It is less, since a thing that has shifted has lost its edges too
_DIM = 0.6  # of the contrast that the scene had. Below that, missing edges prove nothing
_HIDDEN = 0.7  # the share of its box that lies in another's
_WITHIN = 0.9  # the share of another box that lies in its own


@dataclass(eq=False)
class Stationary:
    """Its planes are of the whole grid, as bytes."""

    box: Box  # in fractions of the whole picture
    mask: Mask  # with its outline
    edges: Plane  # of the picture with it
    ground: Plane  # and without it
    in_colour: bool
    age: float = 0.0  # in seconds
    last_seen: float = -math.inf  # at which age
    shows: Literal["thing", "ground", "neither"] = "thing"
    stirred: set[int] = field(default_factory=set)  # the tracks that began on it

    @classmethod
    def of(cls, box: Box, blobs: Sequence[Blob]) -> Self:
        comparison = blobs[0].comparison
        mask = np.zeros(comparison.picture.shape[:2], np.uint8)
        for blob in blobs:
            mask[blob.window] |= blob.mask
        return cls(
            box,
            cv2.dilate(mask, _OUTLINE),
            edges=_edges_of(comparison.picture),
            ground=_edges_of(comparison.expected),
            in_colour=share_in_colour(comparison.picture) > 0,
            last_seen=0.0,
        )

    def check(self, edges: Plane, in_colour: bool) -> None:
        """Note what a picture with these edges shows in its spot."""
        contrast = self._contrast(edges)
        to_thing = self._misfit(edges, self.edges, contrast)
        to_ground = self._misfit(edges, self.ground, contrast)
        # In infrared a thing may have the ground's shade, so it must have been seen to stir.
        would_show = contrast >= _DIM and (in_colour or not self.in_colour or bool(self.stirred))
        if to_thing < _STILL_THERE * to_ground:
            self.shows = "thing"
            self.last_seen = self.age
        elif to_ground < _GONE * to_thing and would_show:
            self.shows = "ground"
        else:
            self.shows = "neither"

    @property
    def is_seen(self) -> bool:
        """As any thing, it may be out of sight for a moment."""
        return self.age - self.last_seen <= HIDDEN_SECONDS

    def may_be(self, box: Box) -> bool:
        """Whether what moves in `box` may be this very thing, or hide it."""
        common = overlap(self.box, box)
        return common >= _HIDDEN * area(self.box) or (common > 0 and self.shows != "thing")

    def holds(self, box: Box) -> bool:
        return overlap(self.box, box) >= _WITHIN * area(box)

    def take_over(self, earlier: "Stationary") -> None:
        """It is that thing in a new pose, and hides the same ground."""
        ground = cv2.convertScaleAbs(earlier.ground, alpha=earlier._contrast(self.edges))
        self.ground = np.where(earlier.mask, ground, self.ground)
        self.mask = self.mask | earlier.mask
        self.box = union(self.box, earlier.box)
        self.age = max(self.age, earlier.age)
        self.last_seen = self.age

    def _contrast(self, edges: Plane) -> float:
        """How strong the edges of the rest of the scene are, beside what they were."""
        rest = 1 - self.mask
        return (cv2.mean(edges, rest)[0] + _FAINT) / (cv2.mean(self.edges, rest)[0] + _FAINT)

    def _misfit(self, edges: Plane, known: Plane, contrast: float) -> float:
        errors = cv2.absdiff(edges, cv2.convertScaleAbs(known, alpha=contrast))
        return cv2.mean(errors, self.mask)[0]


class StationaryThings:
    """Those of one place."""

    def __init__(self, things: Iterable[Stationary] = ()) -> None:
        self.things = list(things)
        self.resumed: set[int] = set()  # the tracks that have turned out to be one of them

    def add(self, new: Stationary) -> None:
        for earlier in [one for one in self.things if one.may_be(new.box)]:
            new.take_over(earlier)
            self._remove(earlier)
        self.things = [*self.things, new][-_MOST_THINGS:]

    def check(self, cells: Cells, seconds: float) -> None:
        """Look for each in a picture, which comes so many `seconds` after the last."""
        self.things = [
            one
            for one in self.things
            if one.age < SCENERY_AFTER and one.mask.shape == cells.shape[:2]
        ]
        if not self.things:
            return
        edges = _edges_of(cells)
        in_colour = share_in_colour(cells) > 0
        for one in self.things:
            one.age += seconds
            one.check(edges, in_colour)

    def joins(self, a: Box, b: Box) -> bool:
        """Whether they are two ends of one that has begun to move."""
        return any(one.may_be(a) and one.may_be(b) for one in self.things)

    def remove_gone(self, moving: Sequence[Box]) -> list[Stationary]:
        """Give and forget those whose ground is seen, with nothing `moving` before it."""
        gone = [
            one
            for one in self.things
            if one.shows == "ground"
            and all(one.holds(box) or not overlap(one.box, box) for box in moving)
        ]
        for one in gone:
            self._remove(one)
        return gone

    def remove_within(self, ignored: Mask) -> None:
        self.things = [one for one in self.things if cv2.mean(ignored, one.mask)[0] < 0.5]

    def note(self, tracks: Sequence[Track]) -> None:
        """Note which of the open `tracks` began on one of them."""
        numbers = {track.number for track in tracks}
        self.resumed &= numbers
        for one in self.things:
            one.stirred &= numbers
            for track in tracks:
                if track.sightings == 1 and overlap(one.box, track.box):
                    one.stirred.add(track.number)

    def present(self, tracks: Sequence[Track]) -> tuple[StillThing, ...]:
        """Those that are seen, or hidden behind one of the `tracks`."""
        present = []
        for one in self.things:
            numbers = frozenset(track.number for track in tracks if one.may_be(track.box))
            if numbers or one.is_seen:
                present.append(StillThing(one.box, numbers))
        return tuple(present)

    @property
    def are_all_seen(self) -> bool:
        return all(one.is_seen for one in self.things)

    def _remove(self, one: Stationary) -> None:
        self.things.remove(one)
        self.resumed |= one.stirred


def _edges_of(cells: Cells) -> Plane:
    levels = cv2.log(cv2.blur(cells, (3, 3)) + _BLACK)
    edges = greatest_channel(cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, NEIGHBOURS))
    return cv2.convertScaleAbs(edges, alpha=_STEPS)

"""What a camera that finds things saw in its latest frame."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from edgeinfer.findings import Look
from edgeinfer.steps.finding import square_around
from edgeinfer.steps.tracking import area, centre
from edgeinfer.vision import Box, Frame, Guess


class SeenThing(NamedTuple):
    box: Box
    top: tuple[Guess, ...]  # empty for a thing that has stopped, and within a user's own steps


@dataclass(frozen=True)
class Sighting:
    """One look at one place."""

    frame: Frame
    things: list[SeenThing]  # the largest first

    @classmethod
    def of(cls, look: Look, guesses: dict[int, tuple[Guess, ...]]) -> "Sighting":
        """`guesses` has those of each track."""
        things = [SeenThing(box, guesses.get(track, ())) for track, box in look.boxes.items()]
        things += [SeenThing(one.box, ()) for one in look.stationary if not one.tracks]
        things.sort(key=lambda thing: area(thing.box), reverse=True)
        return cls(look.frame.compact(), things)

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() < self.frame.origin.valid_until


def crop_of_largest(sightings: Iterable[Sighting], within: Box) -> Frame | None:
    """The largest thing that is there now with its centre `within`, as a classifier gets it."""
    found = []
    for sighting in sightings:
        for thing in sighting.things:
            x, y = centre(thing.box)
            is_within = within.left <= x <= within.right and within.top <= y <= within.bottom
            if is_within and sighting.is_fresh:
                found.append((thing.box, sighting.frame))
    if not found:
        return None
    box, frame = max(found, key=lambda pair: area(pair[0]))
    return replace(frame, box=square_around(box, frame.picture.size))

"""What a camera that finds things saw in its latest frame."""

import time
from dataclasses import dataclass, replace
from typing import NamedTuple

from edgeinfer.findings import Look
from edgeinfer.steps.finding import square_around
from edgeinfer.steps.tracking import area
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

    def crop_of_largest(self) -> Frame | None:
        """The largest thing that is there now, as a classifier gets it."""
        if not (self.things and self.is_fresh):
            return None
        return replace(self.frame, box=square_around(self.things[0].box, self.frame.picture.size))

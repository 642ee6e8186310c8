"""What happens in a live stream: a label changes, or a source comes and goes."""

import os
import time
from dataclasses import dataclass, field

from edgeinfer.stream import Notice
from edgeinfer.vision import Frame, Guess, Origin
from edgeinfer.vision.origin import HasOrigin

UNKNOWN = "unknown"


@dataclass(frozen=True)
class Status(Notice):
    """A live source went offline, or gave its first frame since it started or was offline."""

    source: str
    online: bool
    cause: str | None = None
    time: float = field(default_factory=time.time)


@dataclass(frozen=True, slots=True)
class Event(HasOrigin):
    """The label of one source and region has changed."""

    origin: Origin
    label: str  # or UNKNOWN
    previous: str | None  # None for the first event of a run
    score: float  # of `label`; for UNKNOWN, the best score that there was
    top: tuple[Guess, ...] = ()
    frame: Frame | None = field(default=None, repr=False)  # only with `classify(keep_frames=True)`
    id: str = field(default_factory=lambda: os.urandom(16).hex(), compare=False)

    def __str__(self) -> str:
        return self.label

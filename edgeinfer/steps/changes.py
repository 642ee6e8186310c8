"""`changes`: from a prediction for every frame to an event when the label changes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from edgeinfer.errors import ConfigError
from edgeinfer.steps.events import UNKNOWN, Event, Status
from edgeinfer.steps.places import Places, clock_of
from edgeinfer.stream import Notice, Stream, stage
from edgeinfer.vision import Prediction

_KEEPS_AT = 0.8  # of `min_score`: a score that hovers at the threshold must not flap
_HOLDS_OF_DOUBT = 4  # after which a label that nothing steady has replaced becomes unknown


@dataclass
class _Place:
    label: str | None = None
    rival: str | None = None  # what has been seen instead, without a break
    rival_since: float = 0.0
    doubted_since: float = 0.0


def changes(
    predictions: Stream[Prediction], *, min_score: float = 0.5, hold: float = 0.5
) -> Stream[Event]:
    """An event once a new label has led with `min_score` for `hold` seconds of capture time.

    While no label reaches `min_score`, the label is "unknown".
    """
    if not (0 <= min_score <= 1 and hold >= 0):
        raise ConfigError("changes needs a min_score from 0 to 1 and a hold of 0 or more seconds")
    return predictions.flat_map(_watch(min_score, hold), name="changes")


@stage(notices=True)
def _watch(min_score: float, hold: float) -> Iterator[Callable[[Any], list[Event]]]:
    places = Places[_Place]()

    def seen_in(prediction: Prediction, current: str | None) -> str:
        best = prediction.top[0]
        needed = min_score * _KEEPS_AT if best.label == current else min_score
        return best.label if best.score >= needed else UNKNOWN

    def observe(new: Prediction | Notice) -> list[Event]:
        if isinstance(new, Notice):
            for place in places.of_feed(new.source) if isinstance(new, Status) else ():
                place.rival = None  # time spent offline is no evidence
            return []
        places.set(new.origin, place := places.get(new.origin) or _Place())
        label, now = seen_in(new, place.label), clock_of(new.origin)
        if label == place.label:
            place.rival = None
            return []
        if place.rival is None:
            place.doubted_since = now
        if label != place.rival:
            place.rival, place.rival_since = label, now
        # A still may be the only picture of what happened, so it is not held.
        is_still = new.origin.timestamp is None or new.origin.folder
        if now - place.rival_since < hold and not is_still:
            if now - place.doubted_since < _HOLDS_OF_DOUBT * hold or place.label == UNKNOWN:
                return []
            label = UNKNOWN
        previous, place.label, place.rival = place.label, label, None
        return [Event(new.origin, label, previous, new.top[0].score, new.top, new.frame)]

    yield observe

"""`changes`: from a prediction for every frame to an event when the label changes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from edgeinfer.errors import ConfigError
from edgeinfer.events import UNKNOWN, Event, Lease, Recall, Status, label_of, new_id, place_of
from edgeinfer.steps.places import PerPlace, clock_of
from edgeinfer.steps.readings import Reading, Readings
from edgeinfer.stream import Checkpoint, Notice, Stream, stage
from edgeinfer.vision import Prediction

MIN_SCORE = 0.5

_UNSTEADY_HOLDS = 4  # after this many times `hold` with no steady label, the label is unknown
_HANDOVER_SECONDS = 2.0  # that a replaced label may stand while its successor is on its way


def changes(
    predictions: Stream[Prediction], *, min_score: float = MIN_SCORE, hold: float = 0.5
) -> Stream[Event]:
    """Give an event whenever the label of a source and region changes.

    Args:
        predictions: What `classify` gives.
        min_score: The score that a new label needs. While none has it, the label is "unknown".
        hold: The seconds of capture time for which a new label must lead without a break.
    """
    if not (0 <= min_score <= 1 and hold >= 0):
        raise ConfigError("changes needs a min_score from 0 to 1 and a hold of 0 or more seconds")
    return predictions.flat_map(_watch(min_score, hold), name="changes")


@dataclass
class _LabelTracker:
    """The label of one place, and the evidence for another."""

    min_score: float
    hold: float
    event: Event | None = None  # with which the label began; without its frame
    view: str = ""  # the source, box and model by which the label was read
    newest: float = -math.inf  # when the last picture was captured
    is_stale: bool = False  # there was a gap, so the label must be confirmed like a new one
    is_recalled: bool = False  # the event is of an earlier run, and this run's sinks lack it
    rival: str | None = None  # what has been seen instead, without a break
    rival_since: float = 0.0
    last_seen: float = math.inf
    doubted_since: float = 0.0  # when the label was last steady

    def interrupt(self) -> None:
        """The source is offline. That time is no evidence, and anything may happen in it."""
        self.rival = None
        self.is_stale = True
        if self.event and self.event.lease:
            self.event.lease.end()

    def observe(self, prediction: Prediction, view: str) -> Event | None:
        """Weigh one more prediction, and give the event that it leads to, if any."""
        origin = prediction.origin
        lease = self.event.lease if self.event else None
        if origin.captured_at:
            self.newest = origin.captured_at
        if lease and origin.kind == "camera" and clock_of(origin) > lease.until:
            self.is_stale = True

        label = self._steady_label(prediction)
        if label is None:
            self._renew_lease(prediction)
            return None
        if self.event is None or self.event.label != label:
            return self._begin(label, prediction, view)
        self.is_stale = False
        self._renew_lease(prediction)
        if self.is_recalled or view != self.view:
            return self._resume(self.event, prediction, view)
        return None

    def _renew_lease(self, prediction: Prediction) -> None:
        if self.event and self.event.lease and not self.is_stale:
            self.event.lease.until = prediction.origin.valid_until

    def _steady_label(self, prediction: Prediction) -> str | None:
        """None while the evidence is too short."""
        present = self.event.label if self.event else None
        label = label_of(prediction, present, self.min_score)
        now = clock_of(prediction.origin)
        if self.rival is None:
            self.doubted_since = now
        if label != self.rival:
            self.rival = label
            self.rival_since = now

        is_standing = label == present and not self.is_stale
        has_held = now - self.rival_since >= self.hold
        # A still may be the only picture of what happened, so it is not held. Nor is a frame of
        # a recording that is sampled as thinly.
        is_far_on = now - self.last_seen >= _UNSTEADY_HOLDS * self.hold
        is_alone = prediction.origin.is_still or (prediction.origin.kind == "video" and is_far_on)
        self.last_seen = now
        if is_standing or has_held or is_alone:
            self.rival = None
            return label

        is_unsteady = now - self.doubted_since >= _UNSTEADY_HOLDS * self.hold
        is_already_unknown = present == UNKNOWN and not self.is_stale
        if is_unsteady and not is_already_unknown:
            self.rival = None
            return UNKNOWN
        return None

    def _begin(self, label: str, prediction: Prediction, view: str) -> Event:
        previous = None
        last_known = None
        if self.event and self.event.lease:
            self.event.lease.end(within=_HANDOVER_SECONDS)
        if self.event and view == self.view:  # else the model may have changed, and not the scene
            previous = self.event.label
            last_known = self.event.last_known if previous == UNKNOWN else previous
        self.event = Event(
            prediction.origin,
            label,
            previous,
            prediction.top[0].score,
            prediction.top,
            id=new_id(prediction.origin, label),
            last_known=last_known,
            labels=prediction.labels,
            lease=Lease(prediction.origin.valid_until),
        )
        self.view = view
        self.is_stale = False
        self.is_recalled = False
        return replace(self.event, frame=prediction.frame)

    def _resume(self, event: Event, prediction: Prediction, view: str) -> Event:
        """Give the event again, since a new run, model or box has confirmed its label."""
        if view != self.view:
            event = replace(event, labels=prediction.labels)
            if event.label == UNKNOWN:  # what this view would have made of earlier scenes is open
                event = replace(event, last_known=None)
        self.event = event
        self.view = view
        self.is_recalled = False
        return replace(event, resumed=True, frame=prediction.frame)


class _Watcher:
    """Tracks the labels of all the places in one run, and keeps them in the sources' memories."""

    def __init__(self, min_score: float, hold: float) -> None:
        self._new_tracker = partial(_LabelTracker, min_score, hold)
        self._trackers = PerPlace[_LabelTracker]()
        self._latecomers = PerPlace[_LabelTracker]()  # old files that turned up after newer ones
        self._readings: dict[str, Readings] = {}  # of the sources that have a memory

    def observe(self, prediction: Prediction) -> list[Event | Notice]:
        origin = prediction.origin
        tracker = self._trackers.setdefault(origin, self._new_tracker)
        if origin.is_behind(tracker.newest):
            return self._observe_latecomer(prediction)
        readings = self._readings.get(origin.feed)
        address = readings.address if readings else None
        event = tracker.observe(prediction, view=f"{address} {origin.box} {prediction.model}")
        if event is None:
            return []
        if readings is None or origin.kind == "watched folder":  # which sends its own checkpoints
            return [event]
        assert tracker.event
        # A camera cannot show the scene again, so the event is saved before it can be lost.
        checkpoint = readings.save(Reading(tracker.event, tracker.view))
        return [event, checkpoint]

    def hear(self, notice: Notice) -> list[Event | Notice]:
        if isinstance(notice, Recall):
            return self._recall(notice)
        if isinstance(notice, Status) and not notice.online:
            for tracker in self._trackers.of_feed(notice.source):
                tracker.interrupt()
        if isinstance(notice, Checkpoint) and notice.source in self._readings:
            self._add_readings_to(notice)
        return []

    def _observe_latecomer(self, prediction: Prediction) -> list[Event | Notice]:
        """Its event has no lease, since an old picture never sets the present."""
        tracker = self._latecomers.setdefault(prediction.origin, self._new_tracker)
        event = tracker.observe(prediction, view="")
        return [replace(event, lease=None)] if event else []

    def _add_readings_to(self, checkpoint: Checkpoint) -> None:
        readings = self._readings[checkpoint.source]
        for tracker in self._trackers.of_feed(checkpoint.source):
            if tracker.event and tracker.event.origin.kind == "watched folder":
                readings.add_to(checkpoint, Reading(tracker.event, tracker.view, tracker.newest))

    def _recall(self, recall: Recall) -> list[Event | Notice]:
        """Go on from the saved labels, and repeat the events that may not have been delivered."""
        readings = Readings(recall)
        self._readings[recall.source] = readings
        repeats: list[Event | Notice] = []
        for reading, was_delivered in readings.load():
            tracker = self._trackers.setdefault(reading.event.origin, self._new_tracker)
            tracker.event = reading.event
            tracker.view = reading.view
            tracker.newest = reading.newest
            tracker.is_recalled = True
            if not was_delivered:
                repeats.append(replace(reading.event, repeated=True))
                repeats.append(readings.save(reading))
        return repeats


@stage(notices="expand", state_key=place_of)
def _watch(min_score: float, hold: float) -> Iterator[Callable[[Any], list[Any]]]:
    watcher = _Watcher(min_score, hold)

    def answer(news: Prediction | Notice) -> list[Event | Notice]:
        return watcher.hear(news) if isinstance(news, Notice) else watcher.observe(news)

    yield answer

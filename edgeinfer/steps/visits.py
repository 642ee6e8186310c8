"""`visits`: from the views of found things to one result for each stay."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from edgeinfer.errors import ConfigError
from edgeinfer.events import UNKNOWN, Lease, new_id, place_of
from edgeinfer.findings import Look, Presence, Visit
from edgeinfer.steps.finding import interrupted_feed, is_found
from edgeinfer.steps.places import PerPlace
from edgeinfer.steps.tracking import area
from edgeinfer.stream import End, Notice, Stream, stage
from edgeinfer.vision import Frame, Guess, Origin, Prediction

MIN_SCORE = 0.2
BEST_VIEWS = 5  # that vote

_SHORTEST = 0.15  # seconds. What is seen for less, as an insect in one frame, is no visit
_EDGE = 0.005  # of the picture: a box this near its edge is probably cut off
_SLOW_CAMERA = 1.0  # seconds between frames, from which one sighting has to be enough


def visits(
    views: Stream[Prediction] | Stream[Frame], *, min_score: float = MIN_SCORE
) -> Stream[Visit]:
    """Give one `Visit` for each stay of a found thing, when it ends.

    An outage, the end of a video and a stop end the visits that are under way. Among photos,
    each thing in each photo is a visit.

    Args:
        views: The predictions for what `motion` or `detect` found, or the frames of `detect`.
        min_score: What the winner of the vote must reach. Otherwise the label is "unknown".
    """
    if not 0 <= min_score <= 1:
        raise ConfigError(f"visits needs a min_score from 0 to 1, not {min_score}")
    if not is_found(views):
        raise ConfigError("visits needs things to follow: put ei.motion or ei.detect before it")
    stream: Stream[Any] = views
    return stream.flat_map(_follow(min_score), name="visits")


class _View(NamedTuple):
    origin: Origin
    top: tuple[Guess, ...]

    @property
    def quality(self) -> float:
        """A model can be sure of a scrap, so a view must also be large and whole."""
        box = self.origin.box
        assert box
        is_cut = min(box.left, box.top, 1 - box.right, 1 - box.bottom) < _EDGE
        sureness = self.top[0].score if self.top else 1.0
        return sureness * math.sqrt(area(box)) * (0.5 if is_cut else 1.0)


@dataclass
class _Stay:
    """A visit under way."""

    first: Origin
    last: Origin
    is_visit: bool = False
    is_resumed: bool = False  # it goes on with a stay that was given already
    views: list[_View] = field(default_factory=list)  # the best first
    best_frame: Frame | None = None

    @property
    def duration(self) -> float:
        if self.first.timestamp is None or self.last.timestamp is None:
            return 0.0
        return self.last.timestamp - self.first.timestamp

    def add(self, view: _View, frame: Frame | None) -> None:
        self.views.append(view)
        self.views.sort(key=lambda one: one.quality, reverse=True)
        del self.views[BEST_VIEWS:]
        if self.views[0] is view:
            self.best_frame = frame

    def visit(self, min_score: float) -> Visit:
        top = _vote(self.views)
        score = top[0].score if top else 0.0
        label = top[0].label if top and score >= min_score else UNKNOWN
        origin = replace(self.first, box=self.views[0].origin.box)
        id = new_id(origin, str(origin.box), label)
        return Visit(origin, label, score, self.duration, top, self.best_frame, id)


def _vote(views: list[_View]) -> tuple[Guess, ...]:
    """The mean scores, in which a view counts for as much as it is good."""
    totals = Counter[tuple[int, str]]()
    weights = [view.quality for view in views]
    for view, weight in zip(views, weights, strict=True):
        for guess in view.top:
            totals[guess.index, guess.label] += weight * guess.score  # type: ignore[assignment]
    count = max(len(view.top) for view in views)
    whole = sum(weights) or 1
    return tuple(Guess(*names, total / whole) for names, total in totals.most_common(count))


class _Place:
    """The visits under way in one place."""

    def __init__(self, min_score: float) -> None:
        self._min_score = min_score
        self._stays: dict[int, _Stay] = {}  # by track
        self._last_look: Origin | None = None
        self._presence: Presence | None = None

    def see(self, view: Prediction | Frame) -> None:
        origin = view.origin
        assert origin.track is not None
        stay = self._stays.setdefault(origin.track, _Stay(origin, origin))
        stay.last = origin
        if isinstance(view, Frame):
            stay.add(_View(origin, (view.guess,) if view.guess else ()), view.compact())
        elif not (view.reused and stay.views):
            stay.add(_View(origin, view.top), view.frame)

    def after(self, look: Look) -> list[Visit | Notice]:
        origin = look.frame.origin
        is_slow = origin.is_still or self._seconds_since_last(origin) >= _SLOW_CAMERA
        self._last_look = origin
        for track, stay in self._stays.items():
            stay.is_resumed |= track in look.resumed
            if is_slow or stay.duration >= _SHORTEST:
                stay.is_visit = True
        news: list[Visit | Notice] = []
        if origin.is_still:  # its visits are over at once, but it shows who is there
            news += self._count(look)
        news += self._end([track for track in self._stays if track not in look.tracks])
        if not origin.is_still:
            news += self._count(look)
        return news

    def close(self) -> list[Visit]:
        """End all visits. How many are there is not known any more."""
        if self._presence:
            self._presence.lease.end()
        return self._end(list(self._stays))

    def _end(self, tracks: list[int]) -> list[Visit]:
        ended = [self._stays.pop(track) for track in tracks]
        untold = [stay for stay in ended if not (stay.first.repeated or stay.is_resumed)]
        return [stay.visit(self._min_score) for stay in untold if stay.is_visit]

    def _count(self, look: Look) -> list[Presence]:
        origin = look.frame.origin
        if not origin.live or origin.is_old:
            return []
        visitors = {track for track, stay in self._stays.items() if stay.is_visit}
        count = len(visitors) + sum(visitors.isdisjoint(one.tracks) for one in look.stationary)
        shown = self._presence
        if shown and count == 0 and not look.is_sure:
            shown.lease.end()
        if shown and shown.lease.is_valid:
            lease = shown.lease  # one serves all counts, so that a change leaves no gap
            lease.until = origin.valid_until
            if shown.count == count:
                return []
        elif count == 0 and (self._stays or not look.is_sure):
            return []  # it is too early to call the place clear
        else:
            lease = Lease(origin.valid_until)  # renewing the old one would revive its count
        self._presence = Presence(origin, count, lease)
        return [self._presence]

    def _seconds_since_last(self, origin: Origin) -> float:
        last = self._last_look
        if last is None or last.timestamp is None or origin.timestamp is None:
            return 0.0
        return origin.timestamp - last.timestamp


@stage(notices="expand", state_key=place_of, flush=True)
def _follow(min_score: float) -> Iterator[Callable[[Any], list[Any]]]:
    places = PerPlace[_Place]()

    def place_for(origin: Origin) -> _Place:
        return places.setdefault(origin, lambda: _Place(min_score))

    def close(feed: str | None) -> list[Visit]:
        return [visit for place in places.remove_feed(feed) for visit in place.close()]

    def hear(item: Any) -> list[Any]:
        if isinstance(item, Look):
            return place_for(item.frame.origin).after(item)
        if isinstance(item, End):
            return close(None)
        if isinstance(item, Notice):
            feed = interrupted_feed(item)
            return [] if feed is None else close(feed)
        if not isinstance(item, Prediction | Frame) or item.origin.track is None:
            raise ConfigError(f"visits takes the views of found things, and not {item!r}")
        place_for(item.origin).see(item)
        return []

    yield hear

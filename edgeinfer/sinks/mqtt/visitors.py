"""The places that have visits, as MQTT messages: how many are there now, and who was there last."""

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from edgeinfer.findings import Presence, Visit
from edgeinfer.sinks.mqtt.discovery import Device
from edgeinfer.sinks.mqtt.installation import Installation
from edgeinfer.sinks.mqtt.topics import (
    NOTHING,
    OFFLINE,
    ONLINE,
    Messages,
    Topics,
    camera_of,
    level,
    place,
)
from edgeinfer.sinks.records import encode
from edgeinfer.throttled_log import ThrottledLog

MOST_PLACES = 1024
_MOST_WAITING_PICTURES = 8  # of one place, for visits that are still in the outbox


@dataclass
class _VisitedPlace:
    feed: str
    region: str | None
    presence: Presence | None = None
    pictures: dict[str, bytes] = field(default_factory=dict)  # by the visit's id


@dataclass(frozen=True)
class _Visitor:
    record: str  # as JSON
    picture: bytes | None = None  # None leaves the one that the broker has


class Visitors:
    """The count is the present. The last visitor is history, so it comes from the outbox.

    Places are named as in their topics. An installation's store keeps each one's last visitor, for
    a broker that forgets.
    """

    def __init__(self, installation: Installation | None, has_pictures: bool) -> None:
        self._site = installation
        self._has_pictures = has_pictures
        self._cameras: object = None  # of the installation, when it was last followed
        self._places: dict[str, _VisitedPlace] = {}
        self._last: dict[str, _Visitor] = {}
        self._lock = threading.Lock()
        self._crowd = ThrottledLog("too many regions; no MQTT count for new ones", most=MOST_PLACES)
        if installation:
            for key in installation.store.keys("visitor"):
                self._last[key[1]] = _Visitor(installation.store.get(key, str) or "")

    def set_presence(self, presence: Presence) -> None:
        with self._lock:
            self._place_for(*presence.origin.key).presence = presence

    def expect(self, visit: Visit, picture: bytes | None) -> None:
        """A visit is about to enter the outbox, which does not hold pictures."""
        with self._lock:
            pictures = self._place_for(*visit.origin.key).pictures
            if picture:
                pictures[visit.id] = picture
            if len(pictures) > _MOST_WAITING_PICTURES:
                del pictures[next(iter(pictures))]

    def set_last(self, name: str, record: str) -> None:
        """The `record` of a visit to the place `name` has left the outbox."""
        with self._lock:
            last = self._last.get(name)
            is_full = last is None and len(self._last) >= MOST_PLACES
            if is_full or (last and last.record == record):
                return
            pictures = self._places[name].pictures if name in self._places else {}
            # No picture is better than that of another visitor.
            self._last[name] = _Visitor(record, pictures.pop(json.loads(record)["id"], NOTHING))
        if self._site:
            self._site.store.update({("visitor", name): record})

    def add_to(
        self, messages: Messages, topics: Topics, device_of: Callable[[str], Device]
    ) -> None:
        """Add all that the broker should have at this moment."""
        if self._site:
            self._follow(self._site)
        with self._lock:
            places = dict(self._places)
        for name, visited in places.items():
            where = topics.public(name)
            _add_count(messages, topics, where, visited.presence)
            self._add_visitor(messages, topics, where, self._last.get(name))
            if topics.discovery:
                device = device_of(visited.feed)
                messages.retained |= device.visit_configs(where, visited.region, self._has_pictures)

    def _place_for(self, feed: str, region: str | None) -> _VisitedPlace:
        name = place(feed, region)
        visited = self._places.get(name) or _VisitedPlace(feed, region)
        if name in self._places or len(self._places) < MOST_PLACES:
            self._places[name] = visited
        else:
            self._crowd.note(source=feed)
        return visited

    def _follow(self, site: Installation) -> None:
        """Have the places of the config, even before their first picture, and no others."""
        cameras = site.cameras
        if cameras is self._cameras:
            return
        self._cameras = cameras
        with self._lock:
            self._places = {
                name: visited
                for name, visited in self._places.items()
                if site.has_visits(visited.feed, visited.region)
            }
            for feed, camera in cameras.items():
                for region in camera.visited:
                    self._place_for(feed, region)
            free = {level(feed) for feed, camera in cameras.items() if camera.has_other_regions}
            gone = [
                one for one in self._last.keys() - self._places.keys() if camera_of(one) not in free
            ]
            for name in gone:
                del self._last[name]
        site.store.update({("visitor", name): None for name in gone})

    def _add_visitor(
        self, messages: Messages, topics: Topics, where: str, last: _Visitor | None
    ) -> None:
        picture = last.picture if last else None
        if picture is not None or not self._has_pictures:
            messages.retained[topics.of(where, "visitor-picture")] = picture or NOTHING
        if last:
            messages.retained[topics.of(where, "visitor")] = last.record.encode()


def _add_count(messages: Messages, topics: Topics, where: str, presence: Presence | None) -> None:
    count = presence.count if presence and presence.lease.is_valid else None
    fields = {"count": count, "running": topics.running}
    messages.retained[topics.of(where, "presence")] = encode(fields)
    messages.retained[topics.of(where, "counting")] = OFFLINE if count is None else ONLINE
    if count is not None:
        messages.periodic[topics.of(where, "count")] = str(count).encode()
        messages.periodic[topics.of(where, "occupancy")] = b"ON" if count else b"OFF"

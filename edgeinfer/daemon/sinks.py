"""The daemon's sinks. All cameras share them, so that each has one connection and one spool."""

import hashlib
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from edgeinfer import log
from edgeinfer.daemon.sink_plan import SinkPlan
from edgeinfer.errors import ClosedError, DeliveryError
from edgeinfer.events import Event, Status
from edgeinfer.findings import Presence, Visit
from edgeinfer.sinks.base import Outlet
from edgeinfer.sinks.mqtt.installation import Installation
from edgeinfer.store import Store
from edgeinfer.stream import Checkpoint
from edgeinfer.throttled_log import ThrottledLog


class SharedSinks:
    """Each camera's own thread hands its news to the sinks, so a folder that waits, waits alone."""

    def __init__(self) -> None:
        self.plans: dict[str, SinkPlan] = {}
        self.failures: list[str] = []  # of the sinks that did not open; the next switch tries again
        self._outlets: dict[str, Outlet | None] = {}  # None while it is being replaced
        self._statuses: dict[str, Status] = {}
        self._events: dict[tuple[str, str | None], Event] = {}  # the last of each place
        self._presences: dict[tuple[str, str | None], Presence] = {}  # likewise
        self._changed = threading.Condition()
        self._fault = ThrottledLog("a sink cannot take an event")

    def event_of(self, camera: str, region: str | None) -> Event | None:
        return self._events.get((camera, region))

    def presence_of(self, camera: str, region: str | None) -> Presence | None:
        return self._presences.get((camera, region))

    def take(self, news: object) -> None:
        """Returns once every sink has it. Predictions go to none."""
        with self._changed:
            if not self._note(news):
                return
            names = list(self._outlets)
        for name in names:
            self._give(name, news)

    def interrupt(self, status: Status) -> None:
        """A camera's stream has stopped, so nothing confirms its labels and counts any more."""
        with self._changed:
            shown: list[Event | Presence] = [*self._events.values(), *self._presences.values()]
            for news in shown:
                if news.origin.feed == status.source and news.lease:
                    news.lease.end()
        self.take(status)

    def keep_only(self, site: Installation) -> None:
        """Forget the places that the site no longer has."""
        with self._changed:
            self._events = {key: one for key, one in self._events.items() if site.has_label(*key)}
            self._presences = {
                key: one for key, one in self._presences.items() if site.has_visits(*key)
            }

    def switch_to(self, plans: Mapping[str, SinkPlan], store: Store | None) -> list[DeliveryError]:
        """Replace the sinks that differ, and say what the old ones have lost. It blocks."""
        kept = {
            name: old
            for name, old in self.plans.items()
            if name in plans and plans[name].settings == old.settings
        }
        with self._changed:
            stale = [one for name, one in self._outlets.items() if one and name not in kept]
            self._outlets = {name: self._outlets[name] if name in kept else None for name in plans}
        with ThreadPoolExecutor() as pool:  # first, since they hold the spools
            losses = [loss for loss in pool.map(_close, stale) if loss]
        if store:
            _follow_renames(store, plans)
        fresh = self._open({name: plan for name, plan in plans.items() if name not in kept})
        with self._changed:
            for outlet in fresh.values():  # which may show the present, and has not been told it
                for event in self._events.values():
                    outlet.take(replace(event, resumed=True))
                for presence in self._presences.values():
                    outlet.take(presence)
            if "mqtt" in fresh:
                for status in self._statuses.values():
                    fresh["mqtt"].take(status)
            outlets = self._outlets | fresh
            self._outlets = {name: outlet for name, outlet in outlets.items() if outlet}
            self.plans = {name: kept.get(name, plans[name]) for name in self._outlets}
            self._changed.notify_all()
        return losses

    def _open(self, plans: Mapping[str, SinkPlan]) -> dict[str, Outlet]:
        outlets = {}
        failures = []
        for name, plan in plans.items():
            try:
                outlets[name] = plan.sink.open()
            except Exception as error:  # which must leave no camera waiting for this sink
                failures.append(f"{name}: gets no events, since it did not open: {error}")
        self.failures = failures
        return outlets

    def _note(self, news: object) -> bool:
        """Whether the sinks must hear of it."""
        if isinstance(news, Status):
            if news.repeats(self._statuses.get(news.source)):
                return False  # a camera that a reload has restarted
            self._statuses[news.source] = news
        if isinstance(news, Event) and (news.lease or not news.origin.is_old):
            self._events[news.origin.key] = replace(news, frame=None)
        if isinstance(news, Presence):
            self._presences[news.origin.key] = news
        return isinstance(news, Status | Event | Visit | Presence | Checkpoint)

    def _give(self, name: str, news: object) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._outlets.get(name, True))
                outlet = self._outlets.get(name)
            try:
                if outlet:
                    outlet.take(news)
            except ClosedError:
                continue  # its successor will take it
            except Exception as error:  # which must not keep the news from the other sinks
                self._fault.note(sink=name, cause=str(error))
            return


def _close(outlet: Outlet) -> DeliveryError | None:
    try:
        outlet.close(is_stop=True)
    except DeliveryError as error:
        log.warning("a sink was closed", cause=str(error))
        return error
    return None


def _follow_renames(store: Store, plans: Mapping[str, SinkPlan]) -> None:
    """A spool is named after its sink, but what waits in it is meant for the URL."""
    spools = {plan.spool: str(plan.url) for plan in plans.values() if plan.spool}
    for spool, url in spools.items():
        key = "spool", hashlib.sha256(ascii(url).encode()).hexdigest()[:16]
        former = spool.with_name(store.get(key, str) or spool.name)
        with suppress(OSError):
            if former not in spools and not spool.exists():
                for ending in ("", "-wal"):
                    Path(f"{former}{ending}").rename(f"{spool}{ending}")
        store.update({key: spool.name})

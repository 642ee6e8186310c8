"""A camera's long-lived stream, which fails and restarts alone."""

import time
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace
from typing import Any, Literal

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup

from edgeinfer import log
from edgeinfer.backoff import Backoff
from edgeinfer.daemon.camera_plan import CameraPlan
from edgeinfer.daemon.sightings import Sighting
from edgeinfer.daemon.sinks import SharedSinks
from edgeinfer.events import Event, Status
from edgeinfer.findings import Look, Presence, Visit
from edgeinfer.store import Store
from edgeinfer.stream import Run, StageStats, Stream, stage
from edgeinfer.vision import Frame, Guess, Prediction

News = Prediction | Event | Visit | Status
Listener = Callable[[str, News], None]  # called on the event loop, with the camera's name

FIRST_RESTART = 1.0
LONGEST_RESTART = 30.0


class CameraRunner:
    def __init__(
        self, plan: CameraPlan, store: Store, sinks: SharedSinks, announce: Listener
    ) -> None:
        self.name = plan.name
        self.plan = plan
        self.status: Status | None = None
        self.picture: Frame | None = None  # the latest, whole
        self.latest: dict[str | None, Prediction] = {}  # by region
        self.seen_regions: set[str | None] = set()  # of which a frame has come
        self.sightings: dict[str | None, Sighting] = {}  # of the regions in which things are found
        self.results = self.reused = self.visits = self.reconnects = self.restarts = 0
        self.error: str | None = None
        self._store = store
        self._sinks = sinks
        self._announce = announce
        self._was_online = False
        # By region and track, until the notice of their look comes.
        self._guesses: dict[str | None, dict[int, tuple[Guess, ...]]] = {}
        self._run: Run[Any] | None = None
        self._scope = anyio.CancelScope()
        self._ended = anyio.Event()
        self._ended.set()

    @property
    def stats(self) -> list[StageStats]:
        return self._run.stats if self._run else []

    @property
    def state(self) -> Literal["off", "starting", "online", "offline"]:
        if not self.plan.config.enabled:
            return "off"
        if self.status is None:
            return "starting"
        return "online" if self.status.online else "offline"

    @property
    def result_age(self) -> float | None:
        """Seconds since the frame of the newest result, or look for things, was captured."""
        times = [result.origin.timestamp for result in self.latest.values()]
        times += [sighting.frame.origin.timestamp for sighting in self.sightings.values()]
        newest = max(filter(None, times), default=None)
        return None if newest is None else time.monotonic() - newest

    def event_of(self, region: str | None) -> Event | None:
        """What the sinks have for a region, while fresh results confirm it."""
        event = self._sinks.event_of(self.name, region)
        return event if event and event.is_current else None

    def label_of(self, region: str | None) -> str | None:
        event = self.event_of(region)
        return event.label if event else None

    def presence_of(self, region: str | None) -> Presence | None:
        presence = self._sinks.presence_of(self.name, region)
        return presence if presence and presence.lease.is_valid else None

    def count_of(self, region: str | None) -> int | None:
        """How many visitors are in a region, while fresh frames confirm that."""
        presence = self.presence_of(region)
        return presence.count if presence else None

    def go_on_from(self, old: "CameraRunner") -> None:
        """Look as the runner that this one replaces did, until the camera says otherwise."""
        if old.state == "online":
            self.status = old.status
        if self.plan.config.enabled and self.plan.config.source == old.plan.config.source:
            self.picture = old.picture

    def start(self, tasks: TaskGroup) -> None:
        self._ended = anyio.Event()
        tasks.start_soon(self._keep_running)

    async def stop(self) -> None:
        self._scope.cancel()
        await self._ended.wait()

    async def announce_offline(self, cause: str) -> None:
        """For when the stream cannot say so itself."""
        status = Status(self.name, False, cause)
        await anyio.to_thread.run_sync(self._sinks.interrupt, status)
        self._hear(status)

    def _stream(self) -> Stream[Any]:
        def observe(stream: Stream[Any]) -> Stream[Any]:
            return stream.tap(announce(self._observe), name="observe")

        events = self.plan.stream(observe, self._store)
        return events.tap(deliver(self._deliver)).tap(announce(self._hear))

    def _deliver(self, news: object) -> None:
        # Nothing is followed in a region that is set aside, which does not make it empty.
        if not (isinstance(news, Presence) and news.origin.region in self.plan.set_aside):
            self._sinks.take(news)

    async def _keep_running(self) -> None:
        backoff = Backoff(FIRST_RESTART, LONGEST_RESTART)
        with self._scope:
            while True:
                started = time.monotonic()
                try:
                    await self._run_to_its_end()
                    break
                except Exception as error:
                    notes = getattr(error, "__notes__", ())
                    self.error = "; ".join([f"{type(error).__name__}: {error}", *notes])
                if time.monotonic() - started > LONGEST_RESTART:
                    backoff.reset()
                pause = backoff.next_pause()
                log.warning("stream failed", name=self.name, cause=self.error, restart_in=pause)
                await self.announce_offline(self.error)
                await anyio.sleep(pause)
                self.restarts += 1
        self._run = None
        self._ended.set()

    async def _run_to_its_end(self) -> None:
        stream = await anyio.to_thread.run_sync(self._stream, abandon_on_cancel=True)
        async with stream.open() as self._run:
            async for news in self._run:
                del news  # with its picture, since the next may be days away
        await self.announce_offline("ended")

    def _observe(self, item: object) -> None:
        if isinstance(item, Frame):  # on its way into a user's own steps, which may filter it out
            self._keep_frame(item.compact())
        elif isinstance(item, Look):
            self._keep_look(item)
        elif isinstance(item, Prediction) and self._is_of_a_look(item):
            self._keep_guesses(item)
        elif isinstance(item, Prediction):
            if item.frame:
                self._keep_frame(item.frame)
            if item.region not in self.plan.set_aside:
                self._keep_result(item)

    def _keep_frame(self, frame: Frame) -> None:
        self.seen_regions.add(frame.region)
        if self.picture is None or not frame.origin.is_behind(self.picture.captured_at):
            self.picture = replace(frame, box=None)

    def _keep_result(self, result: Prediction) -> None:
        shown = self.latest.get(result.region)
        if shown is None or not result.origin.is_behind(shown.captured_at):
            self.latest[result.region] = result
        self._count_result(result)

    def _is_of_a_look(self, result: Prediction) -> bool:
        finds_things = self.plan.has_visits(result.region) or result.region in self.sightings
        return finds_things and result.origin.track is not None

    def _keep_guesses(self, result: Prediction) -> None:
        assert result.origin.track is not None
        if result.region not in self.plan.set_aside:
            self._guesses.setdefault(result.region, {})[result.origin.track] = result.top
            self._count_result(result)

    def _keep_look(self, look: Look) -> None:
        region = look.frame.region
        sighting = Sighting.of(look, self._guesses.pop(region, {}))
        self._keep_frame(sighting.frame)
        shown = self.sightings.get(region)
        if shown is None or not look.frame.origin.is_behind(shown.frame.captured_at):
            self.sightings[region] = sighting
        self.error = None

    def _count_result(self, result: Prediction) -> None:
        self.results += 1
        self.reused += result.reused
        self.error = None
        self._announce(self.name, result)

    def _hear(self, news: object) -> None:
        """Of what the sinks have had, so that nothing is announced that a crash could undo."""
        if isinstance(news, Status):
            if news.online and self._was_online:
                self.reconnects += 1
            if news.online:
                self._was_online = True
            if not news.repeats(self.status):
                self.status = news
                self._announce(self.name, news)
        elif isinstance(news, Event) and not news.resumed:
            self._announce(self.name, news)
        elif isinstance(news, Visit):
            self.visits += 1
            self._announce(self.name, news)


@stage(notices=True)
def deliver(take: Callable[[object], None]) -> Iterator[Callable[[object], None]]:
    yield take


@stage(notices=True)
async def announce(hear: Callable[[object], None]) -> AsyncIterator[Callable[[Any], Any]]:
    async def on_the_loop(news: object) -> None:
        hear(news)

    yield on_the_loop

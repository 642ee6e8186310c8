"""`History`: listens to a site, writes in batches, and answers questions."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Self, TypeVar

import anyio
from anyio import to_thread

from edgeinfer.daemon.config.schema import HistoryConfig
from edgeinfer.daemon.history import queries
from edgeinfer.daemon.history.archive import Archive, read_nothing
from edgeinfer.daemon.history.backlog import Backlog
from edgeinfer.daemon.history.entries import Entry, Pictures, now
from edgeinfer.daemon.history.queries import Fields, Filter, Page
from edgeinfer.daemon.history.spans import OpenSpans, states_of
from edgeinfer.daemon.renames import Rename
from edgeinfer.daemon.runner import News
from edgeinfer.daemon.site import Site
from edgeinfer.daemon.state import Alert
from edgeinfer.database import Connection
from edgeinfer.errors import ClosedError
from edgeinfer.events import Event
from edgeinfer.findings import Visit
from edgeinfer.throttled_log import ThrottledLog
from edgeinfer.vision import Frame, Prediction

T = TypeVar("T")

LOOK_SECONDS = 1.0
BATCH_SECONDS = 5.0  # at least between two writes, unless the backlog is large or someone reads
QUIET_SECONDS = 60.0  # at most between two writes, which note that the states still hold


class History:
    """Use it on the event loop only, inside `async with history.running()`.

    Enter that before `site.running()`, whose end brings the last visits.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        self._archive = Archive(site.config.server.state)
        self._backlog = Backlog()
        self._spans = OpenSpans()
        self._has_file = False
        self._has_failed = False  # the last write
        self._written_at = -math.inf
        self._limits: HistoryConfig | None = None  # of the last write
        self._using_file = anyio.Lock()  # so that those who wait for it hold no thread
        self._has_frames = asyncio.Event()
        self._wants_write = asyncio.Event()
        self._picture_log = ThrottledLog("an event is kept without its picture")
        site.cameras.listeners.append(self._hear)
        site.rename_listeners.append(self._follow)
        site.alert_sources.append(self._alerts)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._keep_looking)
                tasks.start_soon(self._keep_encoding)
                tasks.start_soon(self._keep_writing)
                yield self
                tasks.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await self._encode()
                await self._write()
                await to_thread.run_sync(self._archive.close)

    async def page(self, filter: Filter, limit: int) -> Page:
        return await self._read(lambda db: queries.page(db, filter, limit))

    async def places(self) -> list[Fields]:
        return await self._read(queries.places)

    async def counts(self, filter: Filter) -> list[Fields]:
        return await self._read(lambda db: queries.counts(db, filter))

    async def timeline(self, filter: Filter) -> list[Fields]:
        self._look()
        open_spans = list(self._spans)
        return await self._read(lambda db: queries.timeline(db, filter, open_spans))

    async def thumbnail(self, event_id: str) -> bytes | None:
        """A small JPEG of what the model saw."""
        return await self._read(lambda db: queries.thumbnail(db, event_id))

    async def picture(self, event_id: str) -> bytes | None:
        """The whole picture, as a JPEG."""
        pictures = await self._read(lambda db: queries.pictures(db, event_id))
        return pictures.whole if pictures else None

    async def example(self, event_id: str) -> Frame | None:
        """What the model saw, with enough pixels to teach from. None if the picture is gone."""
        pictures = await self._read(lambda db: queries.pictures(db, event_id))
        return pictures.example() if pictures else None

    def _hear(self, camera: str, news: News) -> None:
        if isinstance(news, Event | Visit):
            self._backlog.add_entry(Entry.of(camera, news), news.frame)
            self._has_frames.set()
        if not isinstance(news, Prediction):
            self._look()

    def _follow(self, rename: Rename) -> None:
        for span in self._spans.end_all():
            self._backlog.add(span)
        self._backlog.add(rename)
        self._wants_write.set()  # a crash must not part a place from its history

    def _alerts(self) -> list[Alert]:
        alerts = [Alert(text) for text in self._archive.alerts]
        if self._backlog.lost:
            text = f"the history lacks {self._backlog.lost} events that could not be written"
            alerts.append(Alert(text))
        return alerts

    def _look(self) -> None:
        site = self._site
        # A daemon without cameras may share its state folder with one that has some.
        if site.has_store and (site.config.cameras or site.cameras.runners):
            self._has_file = True
        if self._has_file:
            states = {} if site.stopping.is_set() else states_of(site.cameras.runners)
            for span in self._spans.update(states, now()):
                self._backlog.add(span)
        self._write_soon_if_large()

    def _write_soon_if_large(self) -> None:
        if self._backlog.is_large and not (self._has_failed or self._using_file.locked()):
            self._wants_write.set()

    @property
    def _is_write_due(self) -> bool:
        waited = time.monotonic() - self._written_at
        if self._limits != self._site.config.history:
            return True
        return waited >= (BATCH_SECONDS if self._backlog or self._has_failed else QUIET_SECONDS)

    async def _keep_looking(self) -> None:
        while True:
            self._look()
            if self._is_write_due:
                self._wants_write.set()
            await anyio.sleep(LOOK_SECONDS)

    async def _keep_encoding(self) -> None:
        while True:
            await self._has_frames.wait()
            self._has_frames.clear()
            await self._encode()

    async def _keep_writing(self) -> None:
        while True:
            await self._wants_write.wait()
            self._wants_write.clear()
            await self._write()

    async def _encode(self) -> None:
        """One at a time, to leave the cameras their cores."""
        while self._backlog.unencoded:
            entry = self._backlog.unencoded[0]
            assert entry.frame
            pictures = None
            try:
                pictures = await to_thread.run_sync(Pictures.of, entry.frame, entry.box)
            except Exception as error:  # whatever it is, the cameras must run on
                self._picture_log.note(camera=entry.camera, cause=str(error))
            self._backlog.set_next_pictures(pictures)
            self._write_soon_if_large()

    async def _write(self) -> None:
        async with self._using_file:
            if not self._has_file:
                return
            ready = self._backlog.ready()
            # Open spans have the newest names, so they must not pass a rename that waits.
            changes = [*ready, *self._spans] if len(ready) == len(self._backlog) else ready
            self._limits = self._site.config.history
            self._written_at = time.monotonic()
            write = partial(self._archive.write, changes, self._limits, sync=bool(ready))
            self._has_failed = not await to_thread.run_sync(write)
            if not self._has_failed:
                self._backlog.remove_first(len(ready))

    async def _read(self, query: Callable[[Connection], T]) -> T:
        """What waits is written first, so a crash never takes back what someone has seen."""
        self._look()
        if not self._has_file:
            if self._site.config.cameras or not self._site.models:
                raise ClosedError("the history is not open yet, since the daemon is starting")
            return await to_thread.run_sync(read_nothing, query)
        if self._backlog.ready() and not self._has_failed:
            await self._write()
        async with self._using_file:
            return await to_thread.run_sync(self._archive.read, query)

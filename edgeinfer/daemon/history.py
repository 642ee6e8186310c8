"""The latest events and visits, each with a small snapshot. They are kept in memory only."""

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from edgeinfer.daemon.runner import News
from edgeinfer.daemon.site import Site
from edgeinfer.errors import InputError
from edgeinfer.events import Event
from edgeinfer.findings import Visit
from edgeinfer.sinks.records import record
from edgeinfer.vision import Frame
from edgeinfer.vision.jpeg import to_jpeg

KEPT = 48
_SNAPSHOT_SIZE = 280, 280
_MOST_WAITING = 16  # frames held for the encoder; in a greater flood, events go without


@dataclass(slots=True)
class _Entry:
    fields: dict[str, Any]
    snapshot: bytes | None = None


class History:
    def __init__(self, site: Site) -> None:
        self._entries = deque[_Entry](maxlen=KEPT)
        self._waiting = set[asyncio.Task[None]]()
        self._encoder = asyncio.Lock()  # one at a time, to leave the cameras their cores
        site.cameras.listeners.append(self._hear)

    def records(self) -> list[dict[str, Any]]:
        """The newest first."""
        return [one.fields | {"has_snapshot": bool(one.snapshot)} for one in self._entries]

    def snapshot(self, event: str) -> bytes | None:
        return next((one.snapshot for one in self._entries if one.fields["id"] == event), None)

    def _hear(self, camera: str, news: News) -> None:
        if not isinstance(news, Event | Visit):
            return
        if any(one.fields["id"] == news.id for one in self._entries):  # a picture was read again
            return
        entry = _Entry(record(news) | {"camera": camera})
        self._entries.appendleft(entry)
        if news.frame and len(self._waiting) < _MOST_WAITING:
            task = asyncio.create_task(self._add_snapshot(entry, news.frame))
            self._waiting.add(task)
            task.add_done_callback(self._waiting.remove)

    async def _add_snapshot(self, entry: _Entry, frame: Frame) -> None:
        async with self._encoder:
            with suppress(InputError):
                entry.snapshot = await asyncio.to_thread(to_jpeg, frame, _SNAPSHOT_SIZE)

"""`Site`: all that runs, kept in step with the config."""

import gc
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from itertools import chain
from pathlib import Path
from typing import Self

import anyio
import anyio.to_thread
from msgspec.structs import replace

from edgeinfer import log
from edgeinfer.daemon.blueprint import Blueprint, draw_up
from edgeinfer.daemon.config import Config
from edgeinfer.daemon.models import ServedModel, Stamp, files_of, stamp_of
from edgeinfer.daemon.overrides import Overrides
from edgeinfer.daemon.reading import files_named_in
from edgeinfer.daemon.runners import CameraRunner, News, Runner, SinkRunner
from edgeinfer.errors import EdgeInferError
from edgeinfer.stream import StageStats
from edgeinfer.vision import Prediction

STUCK_AFTER = 120.0  # seconds on one item; past a worker's deadline and its retries


class Site:
    """Use it on the event loop only, inside `async with site.running()`, and `load` it there."""

    def __init__(self, read: Callable[[], Config], path: Path | None = None) -> None:
        """`read` gives the config as it is now. `path` is its file, if it has one."""
        self.config = self._written = read()
        self.overrides = Overrides.read(self.config.server.state)
        self.models: dict[str, ServedModel] = {}  # the first is the default
        self.cameras: dict[str, CameraRunner] = {}
        self.sinks: dict[str, SinkRunner] = {}
        self.problem: str | None = None  # why the last reload was refused
        self.listeners: list[Callable[[News], None]] = []  # told of all news; must not block
        self.watched: list[Callable[[], list[StageStats]]] = []  # other runs that must not stick
        self.stopping = anyio.Event()
        self._read, self._path = read, path
        self._folder = path.absolute().parent if path else Path.cwd()
        self._changing = anyio.Lock()
        self._wanted_files = files_named_in(path) if path else []

    @property
    def stuck(self) -> list[str]:
        """The steps that have hung. Only a new process frees their threads."""
        runners: list[Runner] = [*self.cameras.values(), *self.sinks.values()]
        runs = [runner.stats for runner in runners] + [stats() for stats in self.watched]
        return [one.name for run in runs for one in run if one.running > STUCK_AFTER]

    @property
    def is_ready(self) -> bool:
        """Whether a request would be answered. An offline camera does not change that."""
        failing = any(model.predictor.health == "failing" for model in self.models.values())
        return bool(self.models) and not (failing or self.stopping.is_set() or self.stuck)

    def stamp(self) -> Stamp:
        """Differs once a file that the site is made from has changed."""
        models = (file for model in self.models.values() for file in files_of(model.config))
        return stamp_of(sorted({*filter(None, [self._path]), *models, *self._wanted_files}))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        async with anyio.create_task_group() as self._tasks:
            try:
                yield self
            finally:
                self.stopping.set()
                with anyio.CancelScope(shield=True):
                    await self._switch_to(Blueprint(self.config, self.models, {}, {}))

    async def load(self) -> None:
        """Start with the config that was read. Raises if that cannot be done."""
        await self._change(self._written)

    async def reload(self) -> None:
        """Take up the config as it is now. If anything in it is bad, nothing changes."""
        try:
            if self._path:
                self._wanted_files = await anyio.to_thread.run_sync(files_named_in, self._path)
            written = await anyio.to_thread.run_sync(self._read)
            self._wanted_files += (file for model in written.models for file in files_of(model))
            if written.server != self._written.server:
                log.warning("changes to [server] take effect at the next start")
            await self._change(replace(written, server=self._written.server))
        except EdgeInferError as error:
            self.problem = str(error)
            log.warning("reload refused; the old set-up runs on", cause=self.problem)
        else:
            self.problem = None
            log.info("reloaded")

    async def override(self, edit: Callable[[Overrides], Overrides]) -> None:
        """Change the site and remember that. Raises, and changes nothing, if it does not work."""
        await self._change(None, edit)
        try:
            await anyio.to_thread.run_sync(self.overrides.write, self.config.server.state)
        except OSError as error:
            log.warning("the change will not outlast a restart", cause=error.strerror)

    async def set_enabled(self, camera: str, enabled: bool) -> None:
        as_written = enabled == self._written.cameras[camera].enabled
        await self.override(lambda old: old.with_enabled(camera, None if as_written else enabled))

    async def _change(
        self, written: Config | None, edit: Callable[[Overrides], Overrides] = lambda same: same
    ) -> None:
        async with self._changing:
            written, overrides = written or self._written, edit(self.overrides)
            config = overrides.apply(written)
            sources = [camera.source for camera in self.config.cameras.values()]
            blueprint = await anyio.to_thread.run_sync(
                draw_up, config, self._folder, self.models, sources, abandon_on_cancel=True
            )
            if not self.stopping.is_set():
                with anyio.CancelScope(shield=True):
                    self._written, self.overrides = written, overrides
                    await self._switch_to(blueprint)
                gc.collect()  # a replaced model is large, and must not wait for its turn

    async def _switch_to(self, new: Blueprint) -> None:
        """Restarts only what differs."""
        self.config, self.models = new.config, new.models
        stale = [one for one in self.cameras.values() if one.plan != new.cameras.get(one.name)]
        async with anyio.create_task_group() as stopping:
            for camera in stale:
                stopping.start_soon(camera.stop)
        for camera in stale:
            if not ((plan := new.cameras.get(camera.name)) and plan.config.enabled):
                camera.announce_off()
        kept = {name: camera for name, camera in self.cameras.items() if camera not in stale}
        await self._switch_sinks(new, kept.values())
        self.cameras = {
            name: kept.get(name) or CameraRunner(plan, self._publish)
            for name, plan in new.cameras.items()
        }
        for name, camera in self.cameras.items():
            if name not in kept and camera.plan.config.enabled:
                camera.start(self._tasks)

    async def _switch_sinks(self, new: Blueprint, kept: Iterable[CameraRunner]) -> None:
        old, fresh = self.sinks, {}
        lost_regions = any(  # MQTT marks their states as stale when it connects
            name in new.cameras and camera.plan.regions - new.cameras[name].regions
            for name, camera in self.cameras.items()
        )
        for name, (settings, sink) in new.sinks.items():
            is_same = name in old and old[name].settings == settings
            if not is_same or (name == "mqtt" and lost_regions):
                fresh[name] = SinkRunner(name, settings, sink)
        self.sinks = {name: fresh.get(name) or old[name] for name in new.sinks}
        if mqtt := fresh.get("mqtt"):  # it shows the present, which it has not been told yet
            statuses = (camera.status for camera in self.cameras.values() if camera.status)
            events = (event for camera in kept for event in camera.events.values())
            for news in chain[News](statuses, events):
                mqtt.put(news)
        async with anyio.create_task_group() as draining:  # first, since they hold the spools
            for name, runner in old.items():
                if self.sinks.get(name) is not runner:
                    draining.start_soon(runner.drain)
        for runner in fresh.values():
            runner.start(self._tasks)

    def _publish(self, news: News) -> None:
        for listener in self.listeners:
            listener(news)
        if not isinstance(news, Prediction):
            for sink in self.sinks.values():
                sink.put(news)

"""The daemon's long-lived streams. Each fails and restarts alone."""

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from typing import Any, Literal

import anyio
from anyio.abc import TaskGroup

from edgeinfer import log
from edgeinfer.daemon.blueprint import CameraPlan
from edgeinfer.steps.events import Event, Status
from edgeinfer.stream import Run, Stage, StageStats, Stream, stage
from edgeinfer.vision import Prediction

News = Prediction | Event | Status

FIRST_RESTART, LONGEST_RESTART = 1.0, 30.0
_BACKLOG = 1000  # sinks keep their own queues, so this only bridges a restart


class Runner(ABC):
    def __init__(self, name: str) -> None:
        self.name = name
        self.restarts = 0
        self.error: str | None = None
        self._run: Run[Any] | None = None
        self._scope = anyio.CancelScope()
        self._ended = anyio.Event()
        self._ended.set()

    @property
    def stats(self) -> list[StageStats]:
        return self._run.stats if self._run else []

    def start(self, tasks: TaskGroup) -> None:
        self._scope, self._ended = anyio.CancelScope(), anyio.Event()
        tasks.start_soon(self._keep_running)

    async def stop(self) -> None:
        self._scope.cancel()
        await self._ended.wait()

    @abstractmethod
    def _stream(self) -> Stream[Any]: ...

    def _take(self, value: object) -> None:  # noqa: B027
        """Called with each value that leaves the stream."""

    def _interrupted(self, cause: str) -> None:  # noqa: B027
        """Called when the stream has failed or ended."""

    async def _keep_running(self) -> None:
        pause = FIRST_RESTART
        with self._scope:
            while True:
                started = time.monotonic()
                try:
                    async with self._stream().open() as self._run:
                        async for value in self._run:
                            self._take(value)
                    self._interrupted("ended")
                    break
                except Exception as error:
                    self.error = "; ".join([f"{type(error).__name__}: {error}", *_notes(error)])
                if time.monotonic() - started > LONGEST_RESTART:
                    pause = FIRST_RESTART
                log.warning("stream failed", name=self.name, cause=self.error, restart_in=pause)
                self._interrupted(self.error)
                await anyio.sleep(pause)
                self.restarts, pause = self.restarts + 1, min(2 * pause, LONGEST_RESTART)
        self._run = None
        self._ended.set()


class CameraRunner(Runner):
    def __init__(self, plan: CameraPlan, publish: Callable[[News], None]) -> None:
        super().__init__(plan.name)
        self.plan = plan
        self.status: Status | None = None
        self.latest: dict[str | None, Prediction] = {}  # by region, each with its frame
        self.events: dict[str | None, Event] = {}
        self.results = self.reused = self.reconnects = 0
        self._was_online = False
        self._publish = publish

    @property
    def state(self) -> Literal["off", "starting", "online", "offline"]:
        if not self.plan.config.enabled:
            return "off"
        return "starting" if not self.status else "online" if self.status.online else "offline"

    @property
    def result_age(self) -> float | None:
        """Seconds since the frame of the newest result was captured."""
        times = [at for p in self.latest.values() if (at := p.origin.timestamp) is not None]
        return time.monotonic() - max(times) if times else None

    def announce_off(self) -> None:
        self._hear(Status(self.name, False, "switched off"))

    def _stream(self) -> Stream[Any]:
        return self.plan.stream(lambda results: results.tap(_observe(self._hear), name="observe"))

    def _take(self, value: object) -> None:
        if isinstance(value, Event) and not self.plan.config.steps:  # else `observe` saw it
            self._hear(value)

    def _interrupted(self, cause: str) -> None:
        self._hear(Status(self.name, False, cause))

    def _hear(self, news: object) -> None:
        if isinstance(news, Status):
            self.reconnects += news.online and self._was_online
            self.status, self._was_online = news, self._was_online or news.online
        elif isinstance(news, Event):
            self.events[news.region] = news
        elif isinstance(news, Prediction):
            self.latest[news.region] = news
            self.results, self.reused = self.results + 1, self.reused + news.reused
            self.error = None
        else:
            return
        self._publish(news)


class SinkRunner(Runner):
    """One sink for all the cameras, so that there is one connection and one spool."""

    def __init__(self, name: str, settings: object, sink: Stage[Any]) -> None:
        super().__init__(name)
        self.settings, self.sink = settings, sink
        self._inlet, self._outlet = anyio.create_memory_object_stream[News](_BACKLOG)

    def put(self, news: News) -> None:
        try:
            self._inlet.send_nowait(news)
        except anyio.WouldBlock:
            log.warning("the sink is not taking events; dropped one", sink=self.name)

    async def drain(self) -> None:
        """Stop once the sink has had all that was put."""
        self._inlet.close()
        with anyio.move_on_after(3):
            await self._ended.wait()
        await self.stop()
        self._outlet.close()

    def _stream(self) -> Stream[Any]:
        return Stream(self._outlet, name="events").tap(self.sink)


@stage(notices=True)
async def _observe(hear: Callable[[object], None]) -> AsyncIterator[Callable[[Any], Any]]:
    async def on_the_loop(news: object) -> None:
        hear(news)

    yield on_the_loop


def _notes(error: Exception) -> list[str]:
    return list(getattr(error, "__notes__", ()))

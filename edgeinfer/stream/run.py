"""One run of a stream, for async and for sync callers."""

import atexit
import signal
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from typing import Any, Generic, Self, TypeVar

import anyio
import anyio.from_thread

from edgeinfer.stream.host import Host, Loop, LoopHost, ThreadHost, drive
from edgeinfer.stream.item import Item, Kind
from edgeinfer.stream.queues import Stopped
from edgeinfer.stream.station import Node, Station
from edgeinfer.stream.stats import StageStats

T_co = TypeVar("T_co", covariant=True)

_TERMINATED = 128 + signal.SIGTERM


class Run(Generic[T_co]):
    """A stream at work. Enter it with `async with` or `with`, then iterate it the same way.

    Leaving the block, for whatever reason, stops every stage and runs its teardown.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._stations: list[Station] = []
        self._terminated = False

    @property
    def stats(self) -> list[StageStats]:
        """Each stage so far, from source to end. It stays readable after the run."""
        return [stats for station in self._stations for stats in station.stats()]

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            stack.enter_context(_on_sigterm(self._terminate))
            await stack.enter_async_context(self._serving())
            self._async_exit = stack.pop_all()
        return self

    async def __aexit__(self, *exception: Any) -> None:
        await self._async_exit.aclose()
        self._raise_unseen(exception[1])

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T_co:
        if item := await self._next(LoopHost):
            return self._unwrap(item)
        raise StopAsyncIteration

    def __enter__(self) -> Self:
        # The loop is private, so this also works where one is already running, as in Jupyter.
        with ExitStack() as stack:
            stack.enter_context(_on_sigterm(_exit_terminated))
            portal = stack.enter_context(anyio.from_thread.start_blocking_portal())
            serving = portal.wrap_async_context_manager(self._serving())
            serving.__enter__()
            stack.callback(serving.__exit__, None, None, None)
            self._exit = stack.pop_all()
        atexit.register(self._exit.close)  # for an iterator that is never finished
        return self

    def __exit__(self, *exception: Any) -> None:
        atexit.unregister(self._exit.close)
        self._exit.close()
        self._raise_unseen(exception[1])

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T_co:
        if item := drive(self._next(ThreadHost)):
            return self._unwrap(item)
        raise StopIteration

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        """Callers never throw into this, so that no exception of theirs ends up in a group."""
        if self._stations:
            raise RuntimeError("a run is entered only once; call open() again for another")
        self._loop = Loop()
        self._stations = list(Station(self._node, self._loop).walk())
        async with anyio.create_task_group() as tasks:
            for station in self._stations:
                tasks.start_soon(station.serve)
            try:
                yield
            finally:
                self._stations[-1].stop()

    async def _next(self, host_type: Callable[[Loop], Host]) -> Item | None:
        if not self._stations:
            raise RuntimeError("enter the run with `with` or `async with` before iterating it")
        host, outbox = host_type(self._loop), self._stations[-1].outbox
        try:
            while (item := await outbox.get(host)) and item.kind is Kind.NOTICE:
                pass
        except Stopped:
            if self._terminated:
                _exit_terminated()
            return None
        return item

    def _unwrap(self, item: Item) -> T_co:
        kind, value = item.kind, item.value
        item.discard()  # idle workers and tracebacks still refer to it, and must not keep a picture
        if kind is Kind.VALUE:
            return value  # type: ignore[no-any-return]
        for station in self._stations:
            if station.crash is value:
                station.crash = None
        try:
            raise value
        finally:
            del value

    def _raise_unseen(self, leaving_with: BaseException | None) -> None:
        """A stage may crash after the reader has left, most often in its teardown."""
        for station in self._stations:
            if station.crash and leaving_with and not isinstance(leaving_with, GeneratorExit):
                leaving_with.add_note(f"stage {station.name!r} also raised {station.crash!r}")
            elif station.crash:
                raise station.crash
        if self._terminated and not leaving_with:
            _exit_terminated()

    def _terminate(self) -> None:
        self._terminated = True
        if self._stations:
            self._loop.call_soon(self._stations[-1].stop)


def _exit_terminated() -> None:
    raise SystemExit(_TERMINATED)


@contextmanager
def _on_sigterm(callback: Callable[[], None]) -> Iterator[None]:
    """By default SIGTERM skips every teardown. An application's own handler is left alone."""

    def handler(*_: object) -> None:
        callback()

    def can_replace(expected: object) -> bool:
        on_main_thread = threading.current_thread() is threading.main_thread()
        return on_main_thread and signal.getsignal(signal.SIGTERM) is expected

    if can_replace(signal.SIG_DFL):
        signal.signal(signal.SIGTERM, handler)
    try:
        yield
    finally:
        if can_replace(handler):
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

"""What each verb does to the items that pass through it."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Generator, Iterable
from contextlib import (
    AbstractContextManager,
    AsyncExitStack,
    aclosing,
    asynccontextmanager,
    suppress,
)
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import anyio

from edgeinfer.stream.host import Call, Host, LoopHost
from edgeinfer.stream.item import Checkpoint, End, Item, Kind
from edgeinfer.stream.queues import Queue, Stopped
from edgeinfer.stream.stages import Stage
from edgeinfer.stream.station import Node, Station
from edgeinfer.stream.stats import Meter

Verb = Literal["map", "filter", "tap", "skip", "replace"]  # the last two are the forms of `catch`
Errors = type[Exception] | tuple[type[Exception], ...]

_CHECKPOINT_WAIT = 0.5  # seconds that `take` waits for the checkpoint of its last value


class WithNotices(ABC):
    """An iterable that also has notices, which a `flat_map` of it passes on."""

    @abstractmethod
    def with_notices(self) -> Iterable[Any]: ...


@dataclass(frozen=True)
class Step:
    """A verb that turns one item into at most one."""

    name: str
    verb: Verb
    stage: Stage[Any]
    catches: Errors = ()

    async def apply(self, call: Call, item: Item, host: Host, meter: Meter) -> None:
        """Change `item` in place by this step's verb. `call` is the stage's function."""
        if not self._wants(item):
            if item.kind is Kind.VALUE:
                meter.received += 1
                meter.made += 1
            return
        is_counted = item.kind is not Kind.NOTICE  # a notice counts only if the step fails on it
        if is_counted:
            meter.received += 1
        meter.began = time.monotonic()
        try:
            result = await call(item.value)
            if is_counted:
                self._use_result(result, item, meter)
        except Exception as error:
            if not is_counted:
                meter.received += 1
            meter.failed += 1
            item.fail(error, self.name)
        except BaseException as error:
            if is_counted:
                meter.dropped += 1
            item.fail(error, self.name, fatal=True)
            await host.checkpoint()  # lets a real cancellation go its way
        meter.worked(host.lap())

    def _wants(self, item: Item) -> bool:
        if item.kind is Kind.VALUE:
            return self.verb not in ("skip", "replace")
        if item.kind is Kind.NOTICE:
            return bool(self.stage.notices)
        return item.kind is Kind.FAILURE and isinstance(item.value, self.catches)

    def _use_result(self, result: object, item: Item, meter: Meter) -> None:
        if self.verb == "skip" or (self.verb == "filter" and not result):
            meter.filtered += 1
            item.discard()
            return
        meter.made += 1
        if self.verb in ("map", "replace"):
            item.kind = Kind.VALUE
            item.value = result


@dataclass(frozen=True, kw_only=True)
class Steps(Node):
    """Steps that each worker applies one after the other, with no queue between them."""

    steps: tuple[Step, ...]

    async def run(self, station: Station, host: Host) -> None:
        async def work(host: Host) -> None:
            meters = station.new_meters()
            calls = [host.adapt(function) for function in functions]
            chain = list(zip(self.steps, calls, meters, strict=True))
            host.lap()
            with suppress(Stopped):
                while item := await receive(station.inboxes[0], host, meters[0]):
                    for step, call, meter in chain:
                        await step.apply(call, item, host, meter)
                    await send(station.outbox, item, host, meters[-1], item.position)
                    del item  # or an idle worker would keep its last picture in memory

        async with _set_up(step.stage for step in self.steps) as functions:
            with station.working():
                await host.run_copies(work, self.workers)


@dataclass(frozen=True, kw_only=True)
class FlatMap(Node):
    """Turns each value into any number of values."""

    stage: Stage[Any]

    @property
    def flushes(self) -> bool:
        return self.stage.flush

    async def run(self, station: Station, host: Host) -> None:
        [meter] = station.new_meters()
        async with _set_up([self.stage]) as [function]:
            with station.working(), station.expanding(meter):
                host.lap()
                await self._expand_all(host.adapt(function), station, host, meter)

    async def _expand_all(self, call: Call, station: Station, host: Host, meter: Meter) -> None:
        while item := await receive(station.inboxes[0], host, meter):
            if item.kind is Kind.VALUE:
                meter.received += 1
                await self._expand(call, item, station.outbox, host, meter)
                del item  # with its picture, before the wait for the next
                continue
            if item.kind is Kind.NOTICE and self.stage.notices == "expand":
                # A copy, since it may turn into a failure while the notice goes on.
                copy = item.child(item.value)
                await self._expand(call, copy, station.outbox, host, meter)
            elif item.kind is Kind.NOTICE and self.stage.notices:
                await call(item.value)
            await send(station.outbox, item, host, meter)
        if self.flushes:
            end = End(is_stop=station.inboxes[0].was_cut)
            await self._expand(call, Item(end, Kind.NOTICE), station.outbox, host, meter)

    async def _expand(
        self, call: Call, parent: Item, outbox: Queue, host: Host, meter: Meter
    ) -> None:
        is_source = not self.upstream
        try:
            iterable = await call(parent.value)
            async with aclosing(_iterate(iterable, host)) as values:
                async for value in values:
                    meter.worked(host.lap())
                    child = parent.child(value)
                    if is_source and child.kind is Kind.VALUE:
                        meter.received += 1
                    await send(outbox, child, host, meter)
                    del child  # later steps put their results in it, and the next may be far off
                    await host.checkpoint()
        except Exception as error:
            if is_source:
                meter.received += 1
            meter.failed += 1
            await send(outbox, parent.fail(error, self.names[0]), host, meter)
        finally:
            parent.release()
            meter.busy += host.lap()


@dataclass(frozen=True, kw_only=True)
class Source(FlatMap):
    """A `flat_map` of one item, its label. What it yields counts as received."""

    patience: ClassVar[float] = 2.0  # it may be waiting on the outside world for ever

    label: str | None = None

    async def _expand_all(self, call: Call, station: Station, host: Host, meter: Meter) -> None:
        await self._expand(call, Item(self.label), station.outbox, host, meter)


@dataclass(frozen=True, kw_only=True)
class Batch(Node):
    """Groups values into lists."""

    size: int
    within: float

    async def run(self, station: Station, host: Host) -> None:
        [meter] = station.new_meters()
        held: list[Item] = []
        # Checkpoints do not end a batch. One for each source follows it, and stands for them all.
        checkpoints: dict[str, Checkpoint] = {}
        deadline = math.inf

        async def flush() -> None:
            nonlocal deadline
            if held:
                tickets = tuple(ticket for item in held for ticket in item.tickets)
                batch = Item([item.value for item in held], tickets=tickets)
                held.clear()
                deadline = math.inf
                await send(station.outbox, batch, host, meter)
            while checkpoints:
                _, checkpoint = checkpoints.popitem()
                await send(station.outbox, Item(checkpoint, Kind.NOTICE), host, meter)

        with station.working():
            while True:
                try:
                    item = await receive(station.inboxes[0], host, meter, deadline)
                except TimeoutError:
                    await flush()
                    continue
                if item is None:
                    await flush()
                    break
                if item.kind is Kind.VALUE:
                    meter.received += 1
                    held.append(item)
                    deadline = min(deadline, host.now() + self._longest_wait(item))
                    if len(held) == self.size:
                        await flush()
                elif held and isinstance(item.value, Checkpoint):
                    if item.value.source in checkpoints:
                        checkpoints[item.value.source].absorb(item.value)
                    else:
                        checkpoints[item.value.source] = item.value
                else:  # it keeps its place, so the batch ends here
                    await flush()
                    await send(station.outbox, item, host, meter)
        meter.dropped += len(held)
        for item in held:
            item.release()

    def _longest_wait(self, item: Item) -> float:
        """What a `latest` holds back cannot come before this batch has left."""
        if any(ticket.is_last() for ticket in item.tickets):
            return 0
        return self.within


@dataclass(frozen=True, kw_only=True)
class Relay(Node):
    """Passes on the items of every inbox as they come, up to a number of values."""

    limit: float = math.inf

    async def run(self, station: Station, host: Host) -> None:
        inboxes = list(station.inboxes)

        async def work(host: Host) -> None:
            [meter] = station.new_meters()
            with suppress(Stopped):
                await self._relay(inboxes.pop(), station.outbox, host, meter)

        with station.working():
            await host.run_copies(work, len(inboxes))
        station.stop_upstream()

    async def _relay(self, inbox: Queue, outbox: Queue, host: Host, meter: Meter) -> None:
        has_checkpoints = False
        while meter.received < self.limit:
            item = await receive(inbox, host, meter)
            if item is None:
                return
            if item.kind is Kind.VALUE:
                meter.received += 1
            elif isinstance(item.value, Checkpoint):
                has_checkpoints = True
            await send(outbox, item, host, meter)
        if has_checkpoints:
            await self._relay_last_checkpoint(inbox, outbox, host, meter)

    async def _relay_last_checkpoint(
        self, inbox: Queue, outbox: Queue, host: Host, meter: Meter
    ) -> None:
        """Without the last value's checkpoint, the next run would give that value again."""
        try:
            item = await receive(inbox, host, meter, host.now() + _CHECKPOINT_WAIT)
        except TimeoutError:
            return
        if item is None:
            return
        if item.kind is Kind.VALUE:
            meter.received += 1
            meter.dropped += 1
            item.release()
        elif isinstance(item.value, Checkpoint):
            await send(outbox, item, host, meter)


async def receive(
    inbox: Queue, host: Host, meter: Meter, deadline: float = math.inf
) -> Item | None:
    """Get the next item, and count the wait as starved time."""
    try:
        return await inbox.get(host, deadline)
    finally:
        meter.starved += host.lap()


async def send(
    outbox: Queue, item: Item, host: Host, meter: Meter, position: int | None = None
) -> None:
    """Put an item, and count the wait as blocked time."""
    try:
        await outbox.put(host, item, position)
    finally:
        meter.blocked += host.lap()


@asynccontextmanager
async def _set_up(stages: Iterable[Stage[Any]]) -> AsyncIterator[list[Any]]:
    """Give each stage's function, and tear the stages down afterwards.

    No error is thrown into a stage, since that would skip the teardown after its `yield`.
    """
    async with AsyncExitStack() as teardowns:
        functions = []
        for stage in stages:
            manager = stage.setup()
            if isinstance(manager, AbstractContextManager):
                functions.append(manager.__enter__())
                teardowns.callback(manager.__exit__, None, None, None)
            else:
                functions.append(await manager.__aenter__())
                teardowns.push_async_callback(manager.__aexit__, None, None, None)
        yield functions


async def _iterate(values: Iterable[Any] | AsyncIterable[Any], host: Host) -> AsyncGenerator[Any]:
    """Iterate either kind of iterable, and close a generator as soon as it is left."""
    on_loop = isinstance(host, LoopHost)
    if isinstance(values, WithNotices) and not on_loop:
        values = values.with_notices()
    # What can be iterated both ways is iterated in the way that suits the host.
    if not isinstance(values, AsyncIterable) or (isinstance(values, Iterable) and not on_loop):
        iterator = iter(values)
        try:
            for value in iterator:
                yield value
        finally:
            if isinstance(iterator, Generator):
                iterator.close()
    elif on_loop:
        async_iterator = aiter(values)
        try:
            async for value in async_iterator:
                yield value
        finally:
            if isinstance(async_iterator, AsyncGenerator):
                with anyio.move_on_after(Source.patience, shield=True):
                    await async_iterator.aclose()
    else:
        raise TypeError("a sync function returned an async iterable; declare it `async def`")

"""`fork`: one stream is split over several chains of steps, and their results are joined.

                 ┌─▶ Inlet ─▶ chain ─┐
    source ─▶ split                  join ─▶
                 └─▶ Inlet ─▶ chain ─┘

A value goes to every chain, and what the chains make of it leaves as it comes. All else must
leave only once:

- A failure or a notice waits outside, while a barrier goes down each chain in its place. A chain
  that reaches the join with it waits there for the others, so nothing overtakes the item.
- A checkpoint cannot be a barrier, since `batch` holds it back until more values have come. Each
  chain gets a copy, and the checkpoint leaves when all the copies have arrived.
"""

import itertools
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from edgeinfer.errors import ConfigError
from edgeinfer.stream.host import Host, Work
from edgeinfer.stream.item import Checkpoint, Item, Kind, Lineage
from edgeinfer.stream.nodes import receive, send
from edgeinfer.stream.queues import Stopped
from edgeinfer.stream.station import Node, Station

_MOST_OVERDUE = 1000  # checkpoints that wait for the chains' batches to end at the same one


@dataclass(frozen=True, kw_only=True)
class Inlet(Node):
    """The start of a chain. It is only a queue, which the fork fills."""

    source: Node = field(repr=False)

    def declared(self, name: str) -> list[Any]:
        return super().declared(name) or self.source.declared(name)

    async def run(self, station: Station, host: Host) -> None:
        raise ConfigError("a chain of a fork cannot run by itself: return it, and run the fork")


@dataclass(frozen=True, kw_only=True)
class Fork(Node):
    """Its upstream nodes are the source, and then the end of each chain."""

    @classmethod
    def of(cls, source: Node, chains: Sequence[Callable[[Node], Node]]) -> "Fork":
        """Build each chain on an inlet of its own."""
        ends = []
        for number, chain in enumerate(chains, start=1):
            inlet = Inlet(names=(f"fork {number}",), on_loop=source.on_loop, source=source)
            ends.append(_connect(chain(inlet), inlet))
        upstream = (source, *ends)
        on_loop = any(node.on_loop for node in upstream)
        return cls(names=("fork",), on_loop=on_loop, upstream=upstream, workers=len(ends))

    @property
    def feeders(self) -> tuple[Node, ...]:
        return self.upstream[1:]

    def describe(self) -> str:
        source, *chains = (node.describe() for node in self.upstream)
        return f"{source} -> ({', '.join(chains)}) -> fork"

    async def run(self, station: Station, host: Host) -> None:
        source, *ends = station.upstream
        inlets = [next(end.walk()) for end in ends]
        join = _Join(len(ends))
        jobs: list[Work] = [_Split(source, inlets, join).run]
        for chain, inlet in enumerate(inlets):
            jobs.append(partial(_collect, station, join, chain, inlet))

        async def work(host: Host) -> None:
            with suppress(Stopped):
                await jobs.pop()(host)

        with station.working():
            await host.run_copies(work, len(jobs))


def _connect(node: Node, inlet: Inlet) -> Node:
    """Check that a chain is one line of steps from its inlet, and leave that for the fork to fill.

    A chain with a second source could outlive its inlet, and the others would wait for it in vain.
    """
    if isinstance(node, Inlet) and node.source is inlet.source and node.names == inlet.names:
        return replace(node, has_workers=False)
    if not node.upstream:
        raise ConfigError("a chain of a fork must go on from the stream that it is given")
    if len(node.upstream) > 1 and not isinstance(node, Fork):
        raise ConfigError(
            "a chain of a fork cannot merge: fork again inside it, "
            "or merge other sources before or after the fork"
        )
    first, *others = node.upstream
    return replace(node, upstream=(_connect(first, inlet), *others))


class _Split:
    """Hands each item of the source to the chains that still take any."""

    def __init__(self, source: Station, inlets: list[Station], join: "_Join") -> None:
        self._source = source
        self._join = join
        self._open_inlets = dict(enumerate(inlets))
        self._meters = [inlet.new_meters()[0] for inlet in inlets]

    async def run(self, host: Host) -> None:
        while self._open_inlets:
            item = await self._source.outbox.get(host)
            waited = host.lap()
            for chain in self._open_inlets:
                self._meters[chain].starved += waited
            if item is None:
                for inlet in self._open_inlets.values():
                    inlet.outbox.close()
                return
            if item.kind is Kind.VALUE:
                await self._hand_out_value(item, host)
            elif item.kind is Kind.NOTICE and isinstance(item.value, Checkpoint):
                await self._hand_out_checkpoint(item, host)
            elif item.kind is Kind.NOTICE:
                await self._hand_out_notice(item, host)
            else:
                await self._hand_out_barrier(item, host)
        self._source.stop()

    async def _hand_out_value(self, item: Item, host: Host) -> None:
        """The copies share the item's slot in a `latest`, so it is taken until all are done."""
        item.lineage = Lineage(item.lineage)
        try:
            for chain in list(self._open_inlets):
                self._meters[chain].received += 1
                await self._put(chain, item.child(item.value), host)
        finally:
            item.discard()

    async def _hand_out_checkpoint(self, item: Item, host: Host) -> None:
        number = self._join.hold_checkpoint(item.value)
        for chain in list(self._open_inlets):
            copy = replace(item.value, entries={})
            copy.copy_of = [number]
            await self._put(chain, Item(copy, Kind.NOTICE), host)

    async def _hand_out_notice(self, item: Item, host: Host) -> None:
        try:
            notices = item.value.for_chains(len(self._join.chains))
        except Exception as error:
            item.fail(error, "fork")
        else:
            lineage = Lineage(item.lineage, notices)
            for chain in list(self._open_inlets):
                await self._put(chain, Item(notices[chain], Kind.NOTICE, lineage=lineage), host)
        # The notice cannot be its own barrier, since a step that fails on it takes it away.
        await self._hand_out_barrier(item, host)

    async def _hand_out_barrier(self, item: Item, host: Host) -> None:
        for chain in list(self._open_inlets):
            await self._put(chain, Item(item, Kind.BARRIER), host)

    async def _put(self, chain: int, item: Item, host: Host) -> None:
        try:
            await send(self._open_inlets[chain].outbox, item, host, self._meters[chain])
        except Stopped:
            del self._open_inlets[chain]


async def _collect(station: Station, join: "_Join", chain: int, inlet: Station, host: Host) -> None:
    """Move one chain's results through the join into the fork's outbox."""
    inbox = station.inboxes[1 + chain]
    [meter] = station.new_meters()
    has_crashed = False

    async def pass_on(items: list[Item]) -> None:
        for item in items:
            await send(station.outbox, item, host, meter, item.position)

    try:
        while item := await receive(inbox, host, meter):
            kind = item.kind
            if kind is Kind.VALUE:
                meter.received += 1
            elif kind is Kind.CRASH:
                has_crashed = True
            await pass_on(join.accept(chain, item))
            if kind is Kind.BARRIER:
                await join.wait_for_others(chain, host)
                meter.blocked += host.lap()
    finally:
        last_items = join.leave(chain, wants_no_more=inlet.is_stopping and not has_crashed)
    await pass_on(last_items)
    if join.is_over:
        station.stop_upstream()


class _Join:
    """Decides what leaves the fork, and in which order. Each chain calls it from its own worker.

    The items that it gives have their positions in the outbox, so they keep that order whichever
    worker gets there first.
    """

    def __init__(self, count: int) -> None:
        self.chains = range(count)
        self._lock = threading.Lock()
        self._positions = itertools.count()
        self._running = set(self.chains)
        self._barred: Item | None = None  # whose barrier the waiting chains have reached
        self._waiting: dict[int, Callable[[], object] | None] = {}  # with the alarm of each
        self._checkpoints: dict[str, _HeldCheckpoints] = {}  # by source
        self._needed = set(self.chains)  # the chains that a checkpoint must pass

    @property
    def is_over(self) -> bool:
        return not self._running

    def hold_checkpoint(self, checkpoint: Checkpoint) -> int:
        """Keep it until its copies have arrived, and give the number by which they name it."""
        with self._lock:
            held = self._checkpoints.setdefault(checkpoint.source, _HeldCheckpoints())
            return held.add(checkpoint)

    def accept(self, chain: int, item: Item) -> list[Item]:
        """Take an item from the end of a chain, and give the items that may leave now."""
        lineage = item.lineage
        item.lineage = lineage.outer if lineage else None
        with self._lock:
            if item.kind is Kind.BARRIER:
                self._barred = item.value
                self._waiting[chain] = None
                return self._place(self._lift_barrier())
            if item.kind is Kind.NOTICE and isinstance(item.value, Checkpoint):
                if item.value.copy_of:
                    self._checkpoints[item.value.source].arrive(chain, item.value)
                    return self._place(self._release_checkpoints())
            elif lineage and _is_duplicate(item, lineage, chain):
                return []
            item.route += (chain,)
            return self._place([item])

    def leave(self, chain: int, *, wants_no_more: bool) -> list[Item]:
        """Note that a chain has ended, and give the items that were waiting only for it.

        Checkpoints go on without a chain only if it ended of its own accord, as with `take`.
        """
        with self._lock:
            self._running.remove(chain)
            if wants_no_more:
                self._needed.remove(chain)
            return self._place([*self._release_checkpoints(), *self._lift_barrier()])

    async def wait_for_others(self, chain: int, host: Host) -> None:
        """Return once every running chain has reached the barrier that this one has."""
        while True:
            with self._lock:
                if chain not in self._waiting:
                    return
                self._waiting[chain] = host.alarm()
            await host.sleep()

    def _lift_barrier(self) -> list[Item]:
        if self._barred is None or not self._running.issubset(self._waiting):
            return []
        for wake in self._waiting.values():
            if wake:
                wake()
        self._waiting.clear()
        item = self._barred
        self._barred = None
        return [item]

    def _release_checkpoints(self) -> list[Item]:
        released = (held.release(self._needed) for held in self._checkpoints.values())
        return [Item(checkpoint, Kind.NOTICE) for checkpoint in released if checkpoint]

    def _place(self, items: list[Item]) -> list[Item]:
        for item in items:
            item.position = next(self._positions)
        return items


def _is_duplicate(item: Item, lineage: Lineage, chain: int) -> bool:
    """Whether it is a chain's copy of a notice, or a failure that another chain has reported.

    A bad picture fails only when it is decoded, and so in every chain alike.
    """
    if item.kind is Kind.NOTICE:
        return bool(lineage.notices) and item.value is lineage.notices[chain]
    if item.kind is Kind.FAILURE:
        counts = lineage.failures.setdefault((type(item.value), str(item.value)), Counter())
        reported = max(counts.values(), default=0)
        counts[chain] += 1
        return counts[chain] <= reported
    return False


@dataclass
class _Held:
    checkpoint: Checkpoint
    passed: set[int] = field(default_factory=set)  # the chains whose copies have arrived
    has_entries_of: set[int] = field(default_factory=set)  # some of those chains


class _HeldCheckpoints:
    """The checkpoints of one source whose copies are on their way through the chains."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._held = OrderedDict[int, _Held]()  # by number
        self._reached = Counter[int]()  # for each chain, the last number that has passed it

    def add(self, checkpoint: Checkpoint) -> int:
        number = next(self._numbers)
        self._held[number] = _Held(checkpoint)
        return number

    def arrive(self, chain: int, copy: Checkpoint) -> None:
        """After a `batch`, a copy stands for several, and its entries hold only as of the last."""
        for number in copy.copy_of:
            self._held[number].passed.add(chain)
        last = copy.copy_of[-1]
        self._reached[chain] = last
        self._held[last].checkpoint.entries |= copy.entries
        self._held[last].has_entries_of.add(chain)

    def release(self, needed: set[int]) -> Checkpoint | None:
        """Give as one checkpoint all those that the `needed` chains are done with."""
        released = None
        for _ in range(self._count_ready(needed)):
            number, held = self._held.popitem(last=False)
            gone_by = {chain for chain, reached in self._reached.items() if reached >= number}
            if held.passed != gone_by:  # a step failed on it, so it must not count
                continue
            if released is None:
                released = held.checkpoint
            else:
                released.absorb(held.checkpoint)
        return released

    def _count_ready(self, needed: set[int]) -> int:
        """Count up to the last with every chain's entries: progress must not outrun a state."""
        if needed:
            passed_all = min(self._reached[chain] for chain in needed)
        else:
            passed_all = max(self._reached.values(), default=0)
        ready = 0
        for count, (number, held) in enumerate(self._held.items(), start=1):
            if number > passed_all:
                break
            if needed <= held.has_entries_of or count > _MOST_OVERDUE:
                ready = count
        return ready

"""Keeps the chains of a fork from sharing the state of a later step, by their values' routes."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from edgeinfer.errors import ConfigError
from edgeinfer.stream.fork import Fork
from edgeinfer.stream.host import Host
from edgeinfer.stream.item import Item, Kind
from edgeinfer.stream.nodes import Batch, FlatMap, receive, send
from edgeinfer.stream.station import Node, Station

_MOST_STATES = 4096  # that are remembered, since every file may have a state of its own


@dataclass(frozen=True, kw_only=True)
class OneChainPerState(Node):
    """Fails a value that would overwrite the state that a step keeps for another chain."""

    step: str
    state_key: Callable[[Any], Hashable | None]

    async def run(self, station: Station, host: Host) -> None:
        [meter] = station.new_meters()
        routes: dict[Hashable, tuple[int, ...]] = {}
        with station.working():
            while item := await receive(station.inboxes[0], host, meter):
                if item.kind is Kind.VALUE:
                    meter.received += 1
                    try:
                        self._check(item, routes)
                    except Exception as error:
                        meter.failed += 1
                        item.fail(error, self.step)
                await send(station.outbox, item, host, meter)

    def _check(self, item: Item, routes: dict[Hashable, tuple[int, ...]]) -> None:
        key = self.state_key(item.value) if item.route else None
        if key is None:
            return
        if len(routes) > _MOST_STATES:
            routes.clear()
        if routes.setdefault(key, item.route) != item.route:
            raise ConfigError(
                f"{self.step}: two chains of a fork give results for {key}, and each would "
                "overwrite the other's state; give each chain its own region with ei.regions"
            )


def carries_routes(node: Node) -> bool:
    """Whether its values can still be told apart by the chain of a fork that they came from."""
    if isinstance(node, Fork):
        return True
    if isinstance(node, FlatMap | Batch):  # which make new values, perhaps of several chains'
        return False
    return any(carries_routes(feeder) for feeder in node.upstream)

"""A recording as groups of pictures, each of which decodes without the others."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from edgeinfer.sources.timeline import Packet

# A larger group is not held in memory.
_MOST_BYTES = 48 << 20
_MOST_PACKETS = 20_000


class Group(NamedTuple):
    """All that is shown from one key frame up to the next."""

    packets: list[Packet]  # in the order of decoding, with the next key frame if some need that
    shown: list[Packet]  # those of its own frames, in the order of showing
    next_key: "Packet | None"

    def needed_for(self, wanted: Iterable[Packet]) -> list[Packet]:
        """The packets to decode for the `wanted` ones. No frame needs a later packet."""
        positions = {id(packet): index for index, packet in enumerate(self.packets)}
        return self.packets[: 1 + max(positions[id(packet)] for packet in wanted)]


class GroupReader:
    """Cuts `packets` into groups for as long as that can be done."""

    def __init__(self, packets: Iterator[Packet]) -> None:
        self._packets = packets
        self._held: list[Packet] = []

    def groups(self) -> Iterator[Group]:
        """Ends early at a group that is too large, lacks a timestamp or sets the decoder up anew.

        A group counts as taken once the next is asked for.
        """
        keys: list[int] = []  # the positions of the key frames that are held
        size = 0
        for packet in self._packets:
            if not packet.size:
                continue
            self._held.append(packet)
            size += packet.size
            is_too_large = size > _MOST_BYTES or len(self._held) > _MOST_PACKETS
            if is_too_large or packet.pts is None or packet.has_sidedata("new_extradata"):
                return
            # In an open group, frames that are shown before the next key frame are stored after it.
            if len(keys) == 2 and (packet.is_keyframe or pts(packet) >= pts(self._held[keys[1]])):
                start, end = keys
                yield _group(self._held[start:-1], self._held[end])
                self._held = self._held[end:]
                keys = [0]
                size = sum(one.size for one in self._held)
            if packet.is_keyframe:
                keys.append(len(self._held) - 1)
        if len(keys) == 2:
            start, end = keys
            yield _group(self._held[start:], self._held[end])
            self._held = self._held[end:]
            keys = [0]
        if keys:
            yield _group(self._held[keys[0] :], None)
            self._held = []

    def rest(self) -> Iterator[Packet]:
        """The packets after the groups that were taken."""
        held, self._held = self._held, []
        return itertools.chain(held, self._packets)


def pts(packet: Packet) -> int:
    """When a packet of a group is shown."""
    assert packet.pts is not None
    return packet.pts


def _group(packets: list[Packet], next_key: "Packet | None") -> Group:
    """The frames that are shown before its key frame belong to the group before."""
    packets = [one for one in packets if pts(one) >= pts(packets[0])]
    shown = sorted((one for one in packets if one is not next_key and not one.is_discard), key=pts)
    return Group(packets, shown, next_key)

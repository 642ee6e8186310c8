"""Streams on trio's virtual clock, where timing is exact and waiting is free."""

import anyio
import trio
import trio.testing

from edgeinfer.stream import Stream


def virtually(main):
    return trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))


def ticking(values, every=0):
    async def source():
        for value in values:
            await anyio.sleep(every)
            yield value

    return Stream(source)


def taking(seconds):
    """An identity step that takes a fixed time, or one that depends on the value."""

    async def wait(value):
        await anyio.sleep(seconds(value) if callable(seconds) else seconds)
        return value

    return wait


def timeline(stream):
    """Each value with its time of arrival, and the stats by stage name."""

    async def main():
        async with stream.open() as run:
            arrivals = [(round(anyio.current_time(), 6), value) async for value in run]
        return arrivals, {stats.name: stats for stats in run.stats}

    return virtually(main)


def values(stream):
    return [value for _, value in timeline(stream)[0]]

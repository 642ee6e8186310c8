import itertools

import anyio
import pytest

from edgeinfer.stream import Notice, Stream, merge, stage
from tests.stream.virtual import taking, ticking, timeline, values, virtually


def test_stages_overlap():
    arrivals, _ = timeline(ticking(range(3)).map(taking(1)).map(taking(1)))
    assert arrivals == [(2, 0), (3, 1), (4, 2)]


def test_a_slow_item_delays_its_successors_but_idles_no_worker():
    arrivals, _ = timeline(ticking([5, 1, 1, 1, 3]).map(taking(lambda n: n), workers=2))
    assert arrivals == [(5, 5), (5, 1), (5, 1), (5, 1), (6, 3)]


def test_inline_steps_share_workers_and_keep_their_own_times():
    stream = ticking(range(4)).map(taking(1), workers=2, name="a").map(taking(2), inline=True)
    arrivals, stats = timeline(stream)
    assert [time for time, _ in arrivals] == [3, 3, 6, 6]
    assert (stats["a"].busy, stats["wait"].busy, stats["wait"].workers) == (4, 8, 2)


def test_batch_closes_by_size_or_by_time():
    stream = ticking([0, 0, 0, 0, 1, 5]).map(taking(lambda n: n)).batch(3, within=2)
    assert timeline(stream)[0] == [(0, [0, 0, 0]), (2, [0, 1]), (6, [5])]


def test_stats_show_the_bottleneck():
    stream = ticking(range(20)).map(taking(1), name="fast").buffer(1).map(taking(3), name="slow")
    _, stats = timeline(stream.map(taking(0), name="idle"))
    assert (stats["slow"].busy, stats["slow"].blocked, stats["slow"].starved) == (60, 0, 1)
    assert (stats["slow"].p50, stats["slow"].p99) == (3, 3)
    assert stats["fast"].blocked > 30
    assert stats["idle"].starved == 61


def test_latest_keeps_results_fresh_through_long_queues():
    captured = ticking([n / 30 for n in range(1, 301)], every=1 / 30)
    arrivals, stats = timeline(captured.latest().map(taking(0)).buffer(64).map(taking(0.1)))
    assert max(now - then for now, then in arrivals) < 0.24
    assert len(arrivals) >= 100
    assert stats["source"].dropped == 300 - len(arrivals)


def test_a_slot_is_freed_only_when_all_descendants_are_done():
    async def thrice(value):
        return [value] * 3

    stream = ticking(range(1, 8), every=1).latest(1).flat_map(thrice).map(taking(0.9))
    assert values(stream) == [1, 1, 1, 3, 3, 3, 6, 6, 6, 7, 7, 7]


def test_batch_does_not_wait_for_what_latest_holds_back():
    arrivals, _ = timeline(ticking(range(4), every=1).latest(2).map(taking(0.25)).batch(8))
    assert arrivals == [(2.25, [0, 1]), (4.25, [2, 3])]


def test_latest_by_key_takes_turns():
    cameras = merge(ticking("a" * 900, every=0.01), ticking("b" * 90, every=0.1))
    seen = values(cameras.latest(1, key=str).map(taking(0.5)))
    assert "".join(seen[1:9]) in ("abababab", "babababa")


def test_merge_is_fair_to_streams_that_are_always_ready():
    streams = [ticking(itertools.repeat(name)) for name in "abc"]
    seen = values(merge(*streams).map(taking(1)).take(90))
    assert all(27 <= seen.count(name) <= 33 for name in "abc")


def test_a_notice_is_never_dropped_or_overtaken():
    offline, heard = Notice(), []

    @stage(notices=True)
    async def listen():
        async def hear(news):
            heard.append(news)

        yield hear

    source = ticking([1, 2, offline, 3, 4], every=1)
    assert values(source.latest(1).map(taking(10)).batch(5).tap(listen())) == [[1], [4]]
    assert heard == [[1], offline, [4]]


def test_take_stops_what_feeds_it_while_the_rest_goes_on():
    closed_at = []

    async def silent_after_one():
        try:
            yield "a"
            await anyio.sleep_forever()
        finally:
            closed_at.append(anyio.current_time())

    assert values(merge(Stream(silent_after_one).take(1), ticking("b", every=9))) == ["a", "b"]
    assert closed_at == [0]


@pytest.mark.parametrize(("teardown", "stopped_at"), [(3, 4), (1000, 11)])
def test_teardown_may_await_after_a_cancellation_but_not_for_ever(teardown, stopped_at):
    @stage
    async def resource():
        yield taking(100)
        await anyio.sleep(teardown)

    async def main():
        with anyio.move_on_after(1):
            async with ticking(range(9)).map(resource()).open() as run:
                await anext(run)
        return anyio.current_time()

    assert virtually(main) == stopped_at


def test_a_reader_that_times_out_loses_nothing():
    async def main():
        seen = []
        async with ticking(range(3), every=1).open() as run:
            while len(seen) < 3:
                with anyio.move_on_after(0.25):
                    seen.append(await anext(run))
        return seen

    assert virtually(main) == [0, 1, 2]

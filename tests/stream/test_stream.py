import asyncio
import gc
import itertools
import signal
import sqlite3
import subprocess
import sys
import threading
import weakref
from contextlib import suppress

import pytest

from edgeinfer.errors import ConfigError
from edgeinfer.stream import Stream, merge, stage, stopping
from tests.broker import eventually


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    assert not [t for t in set(threading.enumerate()) - before if t.name.startswith("edgeinfer")]


async def double(value):
    return value * 2


def test_streams_are_immutable_lazy_and_reusable():
    calls = []
    base = Stream([1, 2]).tap(calls.append)
    doubled = base.map(double)
    assert calls == []
    assert (list(base), list(doubled), list(doubled)) == ([1, 2], [2, 4], [2, 4])
    assert repr(merge(doubled, Stream([])).take(1)) == (
        "<Stream (source -> append -> double, source) -> merge -> take>"
    )


def test_none_is_an_ordinary_value():
    assert list(Stream([None, 0]).map(lambda _: None).latest(key=id).take(1)) == [None]


def test_pipe_applies_a_chain_with_arguments():
    def add(stream, amount):
        return stream.map(lambda value: value + amount)

    assert list(Stream([1]).pipe(add, amount=2)) == [3]


def test_a_lambda_around_an_async_function_is_awaited():
    assert list(Stream([1, 2]).map(lambda value: double(value + 1))) == [4, 6]


async def test_a_plain_for_works_inside_a_running_loop():
    assert list(Stream(range(3)).map(double)) == [0, 2, 4]


async def test_sync_code_never_runs_on_the_event_loop():
    threads = []

    def note(value):
        threads.append(threading.current_thread())

    @stage
    async def sync_step_of_an_async_stage():
        yield note

    stream = Stream(map(note, range(2))).tap(note).tap(sync_step_of_an_async_stage())
    async with stream.open() as run:
        assert len([value async for value in run]) == 2
    assert len(threads) == 6
    assert threading.current_thread() not in threads


def test_workers_really_run_at_once():
    all_there = threading.Barrier(4)
    assert sorted(Stream(range(4)).map(lambda _: all_there.wait(10), workers=4)) == [0, 1, 2, 3]


def test_an_error_is_the_users_own_and_comes_in_its_place():
    seen = []
    with pytest.raises(ZeroDivisionError) as raised:
        seen.extend(Stream([1, 2, 0, 4]).map(lambda n: 4 // n, workers=3, name="divide"))
    assert seen == [4, 2]
    assert raised.value.__notes__ == ["in stage 'divide'"]


async def test_an_error_in_the_block_is_not_wrapped_in_a_group():
    with pytest.raises(KeyError):
        async with Stream(itertools.count()).map(double).open():
            raise KeyError


def test_a_failure_goes_to_the_first_matching_catch_and_spares_its_batch():
    caught = []
    stream = (
        Stream(["1", "x", "2", None, "3"])
        .map(int)
        .batch(9)
        .catch(TypeError, do=caught.append)
        .catch(Exception, replace=lambda error: type(error))
    )
    assert list(stream) == [[1], ValueError, [2], [3]]
    assert [type(error) for error in caught] == [TypeError]


def test_a_failed_value_is_freed_without_the_garbage_collector():
    class Picture:
        pass

    pictures = [Picture()]
    picture = weakref.ref(pictures[0])
    gc.disable()
    try:
        stream = Stream([1]).map(lambda _: pictures.pop()).map(lambda picture: 1 / 0)
        with stream.open() as run, suppress(ZeroDivisionError):
            next(run)
        assert picture() is None
    finally:
        gc.enable()


def test_a_bare_catch_logs_and_skips(caplog):
    assert list(Stream("1x2").map(int).catch(ValueError)) == [1, 2]
    assert "invalid literal" in caplog.text


def test_a_source_that_raises_delivers_what_came_before():
    def source():
        yield 1
        raise OSError("gone")

    assert list(Stream(source).catch(OSError, replace=str)) == [1, "gone"]


@pytest.mark.parametrize("error", [StopIteration, StopAsyncIteration, asyncio.CancelledError])
@pytest.mark.parametrize("on_loop", [False, True])
def test_no_exception_passes_for_the_end_of_the_stream(error, on_loop):
    def fail(value):
        raise error

    async def fail_on_loop(value):
        fail(value)

    with pytest.raises(RuntimeError):
        list(Stream([1]).map(fail_on_loop if on_loop else fail))


def test_exit_from_a_step_reaches_the_caller():
    with pytest.raises(SystemExit):
        Stream([3]).map(sys.exit, workers=2).catch(Exception).run()


def test_a_bad_key_fails_its_item_alone():
    assert list(Stream([[], 1]).latest(key=lambda x: x).catch(TypeError, do=str)) == [1]


def test_a_stage_is_set_up_once_for_each_run_on_the_thread_that_uses_it():
    log = []

    @stage
    def squares(name):
        database = sqlite3.connect(":memory:")  # refuses to be used from another thread
        log.append(f"open {name}")
        yield lambda n: database.execute("select ? * ?", (n, n)).fetchone()[0]
        database.close()
        log.append("close")

    stream = Stream(itertools.count).map(squares("a"))
    for value in stream:
        if value == 9:
            break
    assert list(stream.take(3)) == [0, 1, 4]
    assert log == ["open a", "close"] * 2
    with pytest.raises(TypeError):
        squares()


def test_a_failed_setup_cannot_be_caught_as_an_item():
    @stage
    def broken():
        raise OSError("no disk")
        yield

    with pytest.raises(OSError, match="no disk") as raised:
        Stream(itertools.count()).map(broken()).catch(Exception).run()
    assert raised.value.__notes__ == ["in stage 'broken'"]


@pytest.mark.parametrize("source", [range(2), itertools.count()])
def test_a_failed_teardown_is_raised_after_the_results(source):
    @stage
    def unflushable():
        yield str
        raise OSError("disk full")

    seen = []
    with pytest.raises(OSError, match="disk full"):
        seen.extend(Stream(source).map(unflushable()).take(2))
    assert seen == ["0", "1"]


def test_a_waiting_source_hears_the_stop_and_is_closed():
    log = []

    def source():
        try:
            yield 1
            log.append(stopping().wait(60))
            yield 2
        finally:
            log.append("closed")

    assert list(Stream(source).take(1)) == [1]
    assert log in ([True, "closed"], ["closed"])


@pytest.mark.parametrize(
    "mistake",
    [
        lambda s: s.map(str, workers=0),
        lambda s: s.map(3),
        lambda s: s.batch(0),
        lambda s: s.batch(2, within=float("nan")),
        lambda s: s.take(-1),
        lambda s: s.latest(0),
        lambda s: s.catch(print),
        lambda s: Stream(3),
    ],
)
def test_mistakes_are_refused_when_the_stream_is_built(mistake):
    with pytest.raises(ConfigError):
        mistake(Stream([]))


PROGRAM = """
import asyncio, itertools, time
from edgeinfer.stream import Stream, stage

@stage
def resource():
    yield lambda n: (time.sleep(0.01), n or print("ready", flush=True))
    print("closed", flush=True)

stream = Stream(itertools.count()).tap(resource(), workers=2)

async def main():
    async with stream.open() as run:
        async for _ in run:
            pass
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("reader", ["stream.run()", "for _ in stream: pass", "asyncio.run(main())"])
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_signals_stop_a_run_cleanly(reader, sent):
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM + reader],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(sent)
        output, errors = process.communicate(timeout=30)
    assert output == "closed\n"
    if sent == signal.SIGINT:
        assert errors.endswith("\nKeyboardInterrupt\n")
        assert "Group" not in errors
    else:
        assert (process.returncode, errors) == (143, "")


def test_an_unfinished_iterator_is_closed_at_exit():
    program = PROGRAM + "iterator = iter(stream); next(iterator)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=30)
    assert (done.stdout.split(), done.stderr) == ([b"ready", b"closed"], b"")


def test_flat_map_takes_a_stream_for_each_value():
    assert list(Stream([1, 2]).flat_map(lambda x: Stream([x, -x]).map(str))) == [
        "1",
        "-1",
        "2",
        "-2",
    ]


def test_likely_slips_are_refused_when_the_stream_is_built():
    @stage
    def counter():
        yield print

    with pytest.raises(ConfigError, match=r"write counter\(...\)"):
        Stream([1]).map(counter)
    with pytest.raises(ConfigError, match="must be a function"):
        Stream([1]).catch(ZeroDivisionError, replace=0)


def test_an_idle_worker_keeps_no_value_alive():
    class Picture:
        pass

    alive = weakref.WeakSet()

    def keep(number):
        picture = Picture()
        alive.add(picture)
        return picture

    def numbers():
        yield 1
        stopping().wait(30)

    with Stream(numbers).map(keep, workers=2).flat_map(lambda _: [1]).open() as run:
        next(run)
        eventually(lambda: not alive, 5)

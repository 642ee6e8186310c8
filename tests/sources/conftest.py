import queue
import threading
from contextlib import ExitStack

import pytest
from PIL import Image

import edgeinfer as ei
from edgeinfer.events import Status
from edgeinfer.sources import live, logins
from tests.servers import wait_until, write_video


class Follower:
    """Runs a stream in the background, and keeps its values and notices in order."""

    def __init__(self, stream):
        self.seen = []
        self._news = queue.SimpleQueue()

        @ei.stage(notices=True)
        def keep():
            yield lambda value: (self.seen.append(value), self._news.put(value))

        self.run = stream.tap(keep()).filter(lambda _: False).open()

    def next(self, wanted=lambda value: not isinstance(value, ei.Notice)):
        while not wanted(value := self._news.get(timeout=15)):
            pass
        return value

    def status(self):
        return self.next(lambda value: isinstance(value, Status))

    def values(self):
        return [value for value in self.seen if not isinstance(value, ei.Notice)]

    def stop(self):
        self.stack.close()


@pytest.fixture
def follow(caplog):
    """Afterwards, no source may have been abandoned or have left a thread."""
    with ExitStack() as stack:

        def start(stream):
            follower = Follower(stream)
            follower.stack = stack.enter_context(ExitStack())
            reader = threading.Thread(target=list, args=[follower.run])
            follower.stack.callback(reader.join)
            follower.stack.enter_context(follower.run)
            reader.start()
            return follower

        yield start
    assert "did not stop" not in "".join(r.getMessage() for r in caplog.get_records("call"))
    assert "did not stop" not in caplog.text
    wait_until(lambda: not any(t.name == "edgeinfer reader" for t in threading.enumerate()), 2)


@pytest.fixture(autouse=True)
def no_earlier_logins():
    """A test's server may get the port of an earlier one."""
    logins._accounts.clear()


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(live, "FIRST_RETRY", 0.02)
    monkeypatch.setattr(live, "LONGEST_RETRY", 0.1)


@pytest.fixture
def ramp(tmp_path):
    """Makes a video whose frame `n` has the grey level `4 * n`."""

    def make(name="ramp.mp4", count=60, size=(64, 64), **settings):
        frames = (Image.new("RGB", size, (4 * n,) * 3) for n in range(count))
        return write_video(tmp_path / name, frames, **settings)

    return make

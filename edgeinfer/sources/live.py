"""What all live sources share: numbering, going offline and online, and trying again."""

import itertools
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import NamedTuple

from edgeinfer import log
from edgeinfer.steps.events import Status
from edgeinfer.stream import stopping
from edgeinfer.vision.frame import Frame
from edgeinfer.vision.origin import WHOLE, Origin
from edgeinfer.vision.pictures import Picture

FIRST_RETRY = 0.5  # seconds; each further wait is twice as long
LONGEST_RETRY = 5.0  # with the wait for a key frame, results are back within 10 s
SUMMARY_EVERY = 900.0


class OfflineError(Exception):
    """The source cannot be reached for now. The message is the cause, and holds no secret."""

    @classmethod
    def silent(cls, seconds: float) -> "OfflineError":
        return cls(f"silent for {seconds:g} s")

    @classmethod
    def refused(cls, status: int) -> "OfflineError":
        """For a status of HTTP or RTSP, which share their numbers."""
        causes = {
            400: "bad request, perhaps a wrong path",
            401: "wrong user name or password",
            403: "access denied",
            404: "no such path",
        }
        return cls(f"{causes.get(status, 'the camera refused the request')} ({status})")


class Shot(NamedTuple):
    picture: Picture
    arrived: float  # on the monotonic clock


# One connection's pictures. It raises `OfflineError` if it is lost, and yields one if it waits on.
Shots = Generator[Shot | OfflineError, None, None]


def follow(connect: Callable[[str], Shots], name: str) -> Iterator[Frame | Status]:
    """The frames of one connection after another, until one comes to its natural end."""
    state, numbers, stop, wait = State(name), itertools.count(), stopping(), FIRST_RETRY
    while not stop.is_set():
        try:
            with closing(connect(name)) as shots:
                for shot in shots:
                    if isinstance(shot, OfflineError):
                        yield from state.offline(str(shot))
                        continue
                    yield from state.online()
                    wait = FIRST_RETRY
                    captured_at = time.time() - (time.monotonic() - shot.arrived)
                    origin = Origin(name, next(numbers), captured_at, shot.arrived, live=True)
                    yield Frame(shot.picture, origin, WHOLE)
            return
        except OfflineError as error:
            cause = str(error)
        if stop.is_set():
            return
        yield from state.offline(cause)
        stop.wait(wait)
        wait = min(2 * wait, LONGEST_RETRY)


class State:
    """Gives a notice for each change. Logs it too, unless the source keeps coming and going."""

    _LINES = 6  # between two summaries

    def __init__(self, name: str) -> None:
        self._name = name
        self._online: bool | None = None
        self._cause: str | None = None
        self._failures = self._lines = 0
        self._summarised = time.monotonic()

    def online(self) -> Iterator[Status]:
        if not self._online:
            self._say(log.info if self._online is None else log.warning, "source online")
            self._online, self._cause = True, None
            yield Status(self._name, True)
        self._summarise()

    def offline(self, cause: str) -> Iterator[Status]:
        self._failures += 1
        if cause != self._cause:
            self._cause = cause
            self._say(log.warning, "source offline", cause=cause)
        if self._online is not False:
            self._online = False
            yield Status(self._name, False, cause)
        self._summarise()

    def _say(self, write: Callable[..., None], event: str, **fields: object) -> None:
        self._lines += 1
        if self._lines <= self._LINES:
            write(event, source=self._name, **fields)

    def _summarise(self) -> None:
        if (now := time.monotonic()) - self._summarised < SUMMARY_EVERY:
            return
        if not self._online or self._lines > self._LINES:
            event = "source unsteady" if self._online else "source still offline"
            log.warning(event, source=self._name, cause=self._cause, failures=self._failures)
        self._summarised, self._failures, self._lines = now, 0, 0

"""What all cameras share: numbering frames, going offline and online, and connecting again."""

import itertools
import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, Self, TypeAlias

from edgeinfer import log
from edgeinfer.backoff import Backoff
from edgeinfer.network.sockets import SilenceError
from edgeinfer.sources.notices import StatusReporter, recall
from edgeinfer.sources.patience import JpegKeys
from edgeinfer.store import Key, Memory, Store
from edgeinfer.stream import Notice, Stream, stopping
from edgeinfer.vision.frame import Frame
from edgeinfer.vision.origin import WHOLE, Origin
from edgeinfer.vision.pictures import BadPicture, EncodedPicture, Picture

FIRST_RETRY = 0.5  # seconds; each further wait is twice as long
LONGEST_RETRY = 5.0  # with the wait for a key frame, results are back within 10 s
_RECONNECT_SECONDS = 3.0  # from the end of a blink to a result: a retry, and a key frame

_REFUSALS = {
    400: "bad request, perhaps a wrong path",
    401: "wrong user name or password",
    403: "access denied",
    404: "no such path",
}


class OfflineError(Exception):
    """The camera cannot be reached for now.

    `cause` is shown to users, so it must hold no secret. Unless `may_be_a_blink`, the camera is
    reported offline at once, and not only if it stays away. With `needs_the_user`, that is so
    even if it was offline for another cause.
    """

    needs_the_user = False

    def __init__(self, cause: str, *, may_be_a_blink: bool = True) -> None:
        super().__init__(cause)
        self.may_be_a_blink = may_be_a_blink

    @classmethod
    def for_the_user(cls, cause: str) -> Self:
        """For what no retry mends, such as a wrong password."""
        error = cls(cause, may_be_a_blink=False)
        error.needs_the_user = True
        return error

    @classmethod
    def silent(cls, seconds: float) -> Self:
        """The camera has sent nothing for so long."""
        return cls(f"silent for {seconds:g} s", may_be_a_blink=False)

    @classmethod
    def closed(cls) -> Self:
        """The camera has hung up."""
        return cls("the camera closed the connection")

    @classmethod
    def refused(cls, status: int) -> Self:
        """For a status of HTTP or RTSP, which share their numbers."""
        cause = f"{_REFUSALS.get(status, 'the camera refused the request')} ({status})"
        return cls.for_the_user(cause) if status in (401, 403) else cls(cause)

    @classmethod
    def of(cls, error: Exception) -> Self:
        """For a failed call, in the system's own words: a library's message may quote the URL."""
        if isinstance(error, SilenceError):
            return cls.silent(error.seconds)
        return cls(getattr(error, "strerror", None) or f"bad answer ({type(error).__name__})")


class Shot(NamedTuple):
    """A picture as it came from the camera."""

    picture: Picture
    arrived: float  # on the monotonic clock
    key: Picture | None = None  # as in `Frame`


# One connection's pictures. It raises `OfflineError` if it is lost, and yields one if it waits on.
Shots: TypeAlias = Generator[Shot | OfflineError, None, None]
Connect: TypeAlias = Callable[[str], Shots]


def live_stream(
    connect: Connect,
    address: str,
    *,
    name: str | None = None,
    timeout: float = 5.0,
    interval: float = 0.0,
    patience: float | None = None,
    in_flight: int = 2,
    memory: Memory | None = None,
) -> Stream[Frame]:
    """Make a camera's stream from a generator of its pictures.

    Args:
        connect: Called with the camera's name, it connects and yields a `Shot` for each picture.
            If it raises `OfflineError` it is called again, and if it returns the stream ends.
            It should return soon after `stopping()` is set.
        address: What the camera is, without any secret.
        name: The frames' `source`, which is `address` by default.
        timeout: Trouble that is over within these seconds is a blink, of which no notice tells.
        interval: The seconds between two pictures.
        patience: The seconds for which later steps may hold back the frames of a still place.
        in_flight: The most frames that later steps may hold at once. The others are dropped.
        memory: A file in which steps keep their state from one run to the next.
    """
    source = partial(
        follow,
        connect,
        timeout=timeout,
        interval=interval,
        patience=patience,
        memory=memory,
        address=address,
    )
    # Steps keep their state by a camera's name, so two that are merged must not share one.
    frames: Stream[Frame] = Stream.labelled(source, name or address, name="camera")
    return frames.latest(in_flight).declare(patience=patience)


def follow(
    connect: Connect,
    name: str,
    *,
    timeout: float = 5.0,
    interval: float = 0.0,
    patience: float | None = None,
    memory: Memory | None = None,
    address: str = "",
) -> Iterator[Frame | Notice]:
    """The frames of one connection after another. The arguments are those of `live_stream`."""
    stop = stopping()
    status = StatusReporter(name)
    health = _PictureHealth(timeout)
    backoff = Backoff(FIRST_RETRY, LONGEST_RETRY)
    numbers = itertools.count()
    # A key frame may be half an interval late.
    lifetime = timeout + _RECONNECT_SECONDS + 1.5 * interval + (patience or 0)
    jpeg_keys = JpegKeys(patience) if patience else None

    transient: dict[Key, Any] = {}
    if memory is not None:
        store = Store.at(memory)
        transient = store.transient
        yield from recall(name, store, address)
    # Reconnecting for a new run in this process, as after a reload, is a blink like any other.
    last_seen = transient.get(("seen", name), -math.inf)
    blink_ends: float | None = last_seen + timeout + interval  # None while pictures come

    while not stop.is_set():
        try:
            with closing(connect(name)) as shots:
                for shot in shots:
                    if isinstance(shot, OfflineError):
                        yield from status.offline(str(shot))
                        continue
                    trouble = health.check(shot.picture)
                    if trouble:
                        yield from status.offline(trouble)
                    else:
                        yield from status.online()
                    backoff.reset()
                    blink_ends = None
                    transient["seen", name] = shot.arrived
                    if jpeg_keys and isinstance(shot.picture, EncodedPicture):
                        shot = shot._replace(key=jpeg_keys.key_of(shot.picture, shot.arrived))
                    yield _frame_of(shot, name, next(numbers), lifetime)
            return
        except OfflineError as error:
            cause = str(error)
            needs_the_user = error.needs_the_user
            if not error.may_be_a_blink:
                blink_ends = -math.inf
        if stop.is_set():
            return
        if blink_ends is None:
            blink_ends = time.monotonic() + timeout
        if time.monotonic() < blink_ends:
            log.debug("source blinked", source=name, cause=cause)
            stop.wait(FIRST_RETRY)
        else:
            yield from status.offline(cause, needs_the_user=needs_the_user)
            stop.wait(backoff.next_pause())


def _frame_of(shot: Shot, name: str, number: int, lifetime: float) -> Frame:
    age = time.monotonic() - shot.arrived
    origin = Origin(
        name,
        number,
        captured_at=time.time() - age,
        timestamp=shot.arrived,
        kind="camera",
        expires=shot.arrived + lifetime,
    )
    return Frame(shot.picture, origin, WHOLE, key=shot.key)


class _Failures(NamedTuple):
    """An unbroken run of pictures that could not be decoded."""

    since: float
    until: float
    cause: str  # of the first


class _PictureHealth:
    """Pictures are decoded only in later steps, which report back whether they could be."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._failures: _Failures | None = None  # replaced whole, since any thread may report

    def check(self, picture: Picture) -> str | None:
        """Follow this picture too. Gives the cause if all have failed for too long."""
        if isinstance(picture, EncodedPicture):
            picture.on_decode = self._report
        elif isinstance(picture, BadPicture):
            self._report(picture.cause)
        else:
            self._report(None)
        failures = self._failures
        if failures and failures.until - failures.since > self._timeout:
            return f"every picture is unusable: it {failures.cause}"
        return None

    def _report(self, failure: str | None) -> None:
        now = time.monotonic()
        earlier = self._failures
        if not failure:
            self._failures = None
        elif earlier:
            self._failures = earlier._replace(until=now)
        else:
            self._failures = _Failures(now, now, failure)

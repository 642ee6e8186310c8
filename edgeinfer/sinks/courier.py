"""Delivery on a thread of its own, so that a slow or absent receiver never stalls the stream."""

import json
import os
import random
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias, get_args

from edgeinfer import log
from edgeinfer.errors import ConfigError
from edgeinfer.reminder import Reminder
from edgeinfer.sinks.outbox import Outbox
from edgeinfer.sinks.records import Result, record
from edgeinfer.sinks.spool import Message
from edgeinfer.steps.events import Status
from edgeinfer.stream import Notice, Stage, stopping
from edgeinfer.vision import Prediction

PathLike: TypeAlias = str | os.PathLike[str]

CAPACITY = 10_000
ANSWER_SECONDS = 10.0
FIRST_RETRY, LONGEST_RETRY = 0.25, 5.0
STOP_SECONDS = 1.2


class UnreachableError(Exception):
    """The receiver can take nothing now. The message holds no secret."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class RejectedError(Exception):
    """The receiver will never take this one message."""


class Receiver(ABC):
    """The far end for one run. `accept` and `abort` are called from the stream's thread."""

    connected = False

    def accept(self, result: Result) -> str:
        """Take note of a result as it happens, and give the topic of its message."""
        return ""

    def attend(self) -> None:  # noqa: B027
        """Keep the connection up. Called before each message, and each second while idle."""

    @abstractmethod
    def send(self, message: Message) -> None:
        """Return only once the receiver has acknowledged it."""

    @abstractmethod
    def abort(self) -> None:
        """Make the call in progress give up."""

    @abstractmethod
    def close(self) -> None: ...


@dataclass(frozen=True)
class Counts:
    """How a sink is doing in its current or last run."""

    waiting: int = 0
    sent: int = 0
    overflowed: int = 0
    rejected: int = 0
    connected: bool = False
    durable: bool = False  # a spool is in use, and its last write worked


@dataclass(frozen=True, kw_only=True, repr=False)
class Sink(Stage[Callable[[Result], None]]):
    """A stage that sends results elsewhere. Any thread may call `counts()` at any time."""

    address: str  # without credentials or path
    counts: Callable[[], Counts]

    def __repr__(self) -> str:
        return f"<Sink {self.address}>"


def sink(
    name: str, address: str, receiver: Callable[[], Receiver], spool: PathLike | None, capacity: int
) -> Sink:
    """A stage that delivers, in each run, to a new `receiver()`."""
    if not (isinstance(capacity, int) and capacity >= 1):
        raise ConfigError(f"capacity must be a whole number of at least 1, not {capacity!r}")
    path = None if spool is None else Path(spool).expanduser().absolute()
    if path and os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises if access is denied)
        raise ConfigError(f"{path}: is a folder; the spool is a file, such as {path / name}.db")
    latest: Courier | None = None

    @contextmanager
    def setup() -> Iterator[Callable[[Result], None]]:
        nonlocal latest
        with closing(Courier(address, receiver(), Outbox(address, capacity, path))) as latest:
            yield latest.take

    def counts() -> Counts:
        return latest.counts() if latest else Counts()

    return Sink(name, setup, on_loop=False, notices=True, address=address, counts=counts)


class Courier:
    """Carries the outbox's messages to the receiver: one at a time, in order, at least once."""

    def __init__(self, name: str, receiver: Receiver, outbox: Outbox) -> None:
        self._name, self._receiver, self._outbox = name, receiver, outbox
        self._sent = self._rejected = 0
        self._outage = Reminder("receiver is unreachable; retrying", sink=name)
        self._rejection = Reminder("receiver rejected a message; dropped it", sink=name)
        self._news, self._closing, self._over = (threading.Event() for _ in range(3))
        self._thread = threading.Thread(target=self._work, name=f"edgeinfer {name}", daemon=True)
        self._thread.start()

    def counts(self) -> Counts:
        box, connected = self._outbox, self._receiver.connected
        return Counts(len(box), self._sent, box.overflowed, self._rejected, connected, box.durable)

    def take(self, result: Result) -> None:
        if isinstance(result, Notice) and not isinstance(result, Status):
            return
        if not isinstance(result, get_args(Result)):
            raise ConfigError(f"a sink takes events or predictions, not {type(result).__name__}")
        fields = record(result)
        id = fields.setdefault("id", os.urandom(16).hex())
        # A prediction comes with every frame, and a write for each would wear out an SD card.
        urgent = not isinstance(result, Prediction)
        self._outbox.put(id, self._receiver.accept(result), encode(fields), urgent=urgent)
        self._news.set()

    def close(self) -> None:
        self._closing.set()
        self._news.set()
        deadline, done = time.monotonic() + STOP_SECONDS, self._sent + self._rejected
        while self._thread.is_alive() and time.monotonic() < deadline:
            self._thread.join(0.05)
            # A stream that ran to its end is in no hurry, as long as the receiver keeps taking.
            if self._sent + self._rejected > done and not stopping().is_set():
                deadline, done = time.monotonic() + STOP_SECONDS, self._sent + self._rejected
        self._over.set()
        self._receiver.abort()
        self._thread.join(0.3)
        self._outbox.close()
        self._rejection.flush()
        if left := len(self._outbox):
            fate = "kept in the spool" if self._outbox.durable else "lost"
            log.warning(f"undelivered messages are {fate}", sink=self._name, messages=left)

    def _work(self) -> None:
        pause, announced = FIRST_RETRY, False
        with closing(self._receiver):
            while not self._over.is_set():
                self._news.clear()
                last_call = self._closing.is_set()
                try:
                    busy = self._deliver_one()
                except Exception as error:  # whatever it is, this thread must outlive it
                    if self._over.is_set():
                        return
                    announced |= self._outage.note(cause=_cause(error), waiting=len(self._outbox))
                    if last_call and not self._outbox:
                        return
                    asked = error.retry_after if isinstance(error, UnreachableError) else 0
                    if last_call:
                        self._over.wait(max(FIRST_RETRY, asked))
                    else:
                        self._closing.wait(max(pause * random.uniform(0.7, 1), asked))
                    pause = min(2 * pause, LONGEST_RETRY)
                    continue
                if announced and self._receiver.connected:
                    log.warning("receiver is back", sink=self._name, waiting=len(self._outbox))
                    self._outage.resolve()
                    announced = False
                pause = FIRST_RETRY
                if not busy:
                    if last_call:
                        return
                    self._news.wait(1)

    def _deliver_one(self) -> bool:
        self._receiver.attend()
        if not (message := self._outbox.first()):
            return False
        try:
            self._receiver.send(message)
            self._sent += 1
        except RejectedError as error:
            self._rejected += 1
            self._rejection.note(cause=str(error), record=message.body.decode())
        self._outbox.remove(message)
        return True


def encode(fields: object) -> bytes:
    return json.dumps(fields).encode()


def _cause(error: Exception) -> str:
    """Other errors' texts can quote a request, and with it a secret."""
    if isinstance(error, UnreachableError):
        return str(error)
    return (isinstance(error, OSError) and error.strerror) or type(error).__name__

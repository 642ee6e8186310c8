"""Delivery on a thread of its own, so that a slow or absent receiver never stalls a camera."""

import random
import threading
import time
from collections.abc import Callable
from contextlib import closing

from edgeinfer import database, log
from edgeinfer.backoff import Backoff
from edgeinfer.errors import ClosedError, ConfigError, InputError
from edgeinfer.events import Event, Status, new_id
from edgeinfer.findings import Presence
from edgeinfer.sinks.base import Counts, Outlet, PathLike, Sink, report_losses
from edgeinfer.sinks.outbox import Outbox
from edgeinfer.sinks.receiver import Receiver, RejectedError, UnreachableError
from edgeinfer.sinks.records import Answer, Result, encode, id_of, is_result, record
from edgeinfer.sinks.spool import FORMAT
from edgeinfer.stream import Checkpoint, Notice, stopping
from edgeinfer.throttled_log import ThrottledLog
from edgeinfer.vision import Frame, Prediction

CAPACITY = 10_000
FIRST_RETRY = 0.25  # seconds; each further wait is twice as long
LONGEST_RETRY = 5.0
END_SECONDS = 15.0  # that a stream which has ended waits for the receiver to take one more
STOP_SECONDS = 1.2  # that a stop goes on sending; four times that if the rest would be lost
POLL_SECONDS = 0.05
_ABORT_SECONDS = 0.3


def deliver_to(
    make_receiver: Callable[[], Receiver],
    *,
    name: str,
    address: str,
    spool: PathLike | None = None,
    capacity: int = CAPACITY,
) -> Sink:
    """Make a sink that delivers each result to a receiver, in order and at least once.

    Args:
        make_receiver: Called at the start of each run. It should not connect yet.
        name: The stage's name in a run's stats.
        address: What logs and errors call the receiver. It must hold no secret.
        spool: An SQLite file in which undelivered messages outlive the program.
        capacity: The most messages that may wait for an absent receiver.
    """
    if not (isinstance(capacity, int) and capacity >= 1):
        raise ConfigError(f"capacity must be a whole number of at least 1, not {capacity!r}")
    path = None if spool is None else database.check_path(spool, FORMAT)

    def make_sender() -> Sender:
        return Sender(address, make_receiver(), Outbox(address, capacity, path))

    return Sink.using(name, address, make_sender)


class Sender(Outlet):
    """Puts results in the outbox, and sends its messages to the receiver one at a time."""

    def __init__(self, address: str, receiver: Receiver, outbox: Outbox) -> None:
        self._address = address
        self._receiver = receiver
        self._outbox = outbox
        self._sent = 0
        self._rejected = 0
        self._was_answered = False  # the last message was taken or rejected
        self._trouble: str | None = None  # why the last try failed
        self._asked_wait = 0.0  # the longest that the receiver has asked for since it took one
        self._backoff = Backoff(FIRST_RETRY, LONGEST_RETRY)
        self._outage = ThrottledLog("receiver is unreachable; retrying", sink=address)
        self._is_outage_logged = False
        self._rejection = ThrottledLog("receiver rejected a message; dropped it", sink=address)
        self._taking = threading.Lock()
        self._has_work = threading.Event()
        self._has_progressed = threading.Event()
        self._closing = threading.Event()  # nothing more is taken, but what waits is still sent
        self._given_up = threading.Event()  # nothing more is sent
        self._thread = threading.Thread(target=self._run, name=f"edgeinfer {address}", daemon=True)
        self._thread.start()

    def counts(self) -> Counts:
        return Counts(
            waiting=len(self._outbox),
            sent=self._sent,
            overflowed=self._outbox.overflowed,
            rejected=self._rejected,
            connected=self._is_connected(),
            durable=self._outbox.durable,
        )

    def take(self, result: Result | Notice) -> None:
        if isinstance(result, Checkpoint) and result.can_wait:
            self._wait_until(lambda: self._outbox.is_safe)
        elif isinstance(result, Event) and result.resumed:  # no news, but it is the present
            self._receiver.accept(result)
            self._has_work.set()
        elif isinstance(result, Presence):
            self._receiver.accept_presence(result)
            self._has_work.set()
        elif isinstance(result, Status) or not isinstance(result, Notice):
            self._enqueue(result)

    def close(self, *, is_stop: bool) -> None:
        with self._taking:
            self._closing.set()
        self._has_work.set()
        if not is_stop:
            self._wait_for_backlog()
        self._thread.join(STOP_SECONDS)
        is_working = self._is_connected() and not self._trouble
        if is_working and not self._outbox.durable:  # what is left would be lost
            self._thread.join(3 * STOP_SECONDS)
        self._given_up.set()
        if self._is_connected():  # a message that is cut off may have to be sent twice
            self._thread.join(2 * STOP_SECONDS)
        self._receiver.abort()
        self._thread.join(_ABORT_SECONDS)
        self._was_answered = False
        self._outbox.close()
        self._rejection.flush()
        self._report(is_stop or stopping().is_set())

    def _is_connected(self) -> bool:
        is_connected = self._receiver.is_connected()
        return self._was_answered if is_connected is None else is_connected

    def _enqueue(self, result: Result) -> None:
        if not is_result(result):
            kind = type(result).__name__
            raise ConfigError(f"a sink takes events, visits or predictions, not {kind}")
        fields = record(result)
        if isinstance(result, Answer):
            id = id_of(result)
            can_wait = result.origin.can_wait
            is_repeated = isinstance(result, Event) and result.repeated
            may_be_a_repeat = bool(result.origin.id) or is_repeated
        else:
            id = new_id()
            can_wait = isinstance(result, InputError)
            may_be_a_repeat = False
        fields["id"] = id
        # These come with every frame, and a write for each would wear out an SD card.
        urgent = may_be_a_repeat or not isinstance(result, Prediction | Frame)
        topic = self._receiver.accept(result)
        if can_wait:
            self._wait_until(lambda: self._outbox.has_room)
        with self._taking:
            self._require_open()
            if not (may_be_a_repeat and id in self._outbox):
                self._outbox.put(id, topic, encode(fields), urgent=urgent, can_wait=can_wait)
        self._has_work.set()

    def _wait_until(self, is_ready: Callable[[], bool]) -> None:
        self._has_work.set()
        while not (is_ready() or stopping().is_set()):
            self._require_open()
            self._has_progressed.wait(POLL_SECONDS)
            self._has_progressed.clear()

    def _require_open(self) -> None:
        if self._closing.is_set():
            raise ClosedError(f"{self._address}: the sink is closed")

    def _wait_for_backlog(self) -> None:
        """A stream that ran to its end is in no hurry, as long as the receiver keeps taking."""
        left = len(self._outbox)
        last_progress = time.monotonic()
        while self._thread.is_alive() and left and not stopping().is_set():
            if time.monotonic() - last_progress > END_SECONDS + self._asked_wait:
                return
            self._thread.join(POLL_SECONDS)
            if len(self._outbox) < left:
                left = len(self._outbox)
                last_progress = time.monotonic()

    def _report(self, is_stop: bool) -> None:
        left = len(self._outbox)
        is_kept = self._outbox.durable
        fate = "kept in the spool" if is_kept else "lost"
        if left:
            log.warning(f"undelivered messages are {fate}", sink=self._address, messages=left)
        cause = f" ({self._trouble})" if self._trouble else ""
        losses = {
            f"left, and {fate}{cause}": 0 if is_kept and is_stop else left,
            "rejected": self._rejected,
            "dropped from the full outbox": self._outbox.overflowed,
        }
        report_losses(self._address, losses)

    def _run(self) -> None:
        with closing(self._receiver):
            while not self._given_up.is_set():
                self._has_work.clear()
                is_closing = self._closing.is_set()  # read first, so that no message is missed
                try:
                    had_message = self._send_next()
                except Exception as error:  # whatever it is, this thread must outlive it
                    if self._given_up.is_set():
                        return
                    self._note_failure(error)
                    if is_closing and not self._outbox:
                        return
                    self._pause_after(error, is_closing)
                    continue
                self._note_success()
                if not had_message:
                    if is_closing:
                        return
                    self._has_work.wait(self._receiver.idle_seconds)

    def _send_next(self) -> bool:
        """False if no message waits."""
        self._receiver.maintain()
        message = self._outbox.first()
        if message is None:
            return False
        try:
            self._receiver.send(message)
            self._sent += 1
        except RejectedError as error:
            self._rejected += 1
            self._rejection.note(cause=str(error), record=message.body.decode())
        self._was_answered = True
        self._outbox.remove(message)
        self._has_progressed.set()
        return True

    def _note_failure(self, error: Exception) -> None:
        self._was_answered = False
        self._trouble = cause_of(error)
        if self._outage.note(cause=self._trouble, waiting=len(self._outbox)):
            self._is_outage_logged = True

    def _pause_after(self, error: Exception, is_closing: bool) -> None:
        asked = error.retry_after if isinstance(error, UnreachableError) else 0
        self._asked_wait = max(self._asked_wait, asked)
        if is_closing:
            self._given_up.wait(max(FIRST_RETRY, asked))
        else:
            # The jitter keeps many boxes from coming back all at once.
            pause = self._backoff.next_pause() * random.uniform(0.7, 1)
            self._closing.wait(max(pause, asked))

    def _note_success(self) -> None:
        if self._is_outage_logged and self._is_connected():
            log.warning("receiver is back", sink=self._address, waiting=len(self._outbox))
            self._outage.resolve()
            self._is_outage_logged = False
        self._backoff.reset()
        self._trouble = None
        self._asked_wait = 0


def cause_of(error: Exception) -> str:
    """Other errors' texts can quote a request, and with it a secret."""
    if isinstance(error, UnreachableError | RejectedError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return type(error).__name__

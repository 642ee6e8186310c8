"""The bounded queue of messages that wait for a receiver: in memory, and mirrored in a spool."""

import threading
from collections import deque
from itertools import takewhile
from pathlib import Path

from edgeinfer.reminder import Reminder
from edgeinfer.sinks.spool import FAULTS, Message, Spool

SAVE_SECONDS = 2.5  # a message that is not urgent is saved after one to two of these


class Outbox:
    """First in, first out. When it is full, the oldest message makes room."""

    def __init__(self, name: str, capacity: int, path: Path | None = None) -> None:
        self.overflowed = 0
        self.durable = False
        self._capacity = capacity
        self._messages: deque[Message] = deque()
        self._lock = threading.Lock()
        self._disk = threading.RLock()  # a lock of its own, so that a slow card holds up no sending
        self._timer: threading.Timer | None = None
        self._overflow = Reminder("outbox is full; dropped the oldest", sink=name)
        self._fault = Reminder("spool is unusable; queueing in memory", sink=name, path=str(path))
        self._spool: Spool | None = None
        if path:
            try:
                self._messages.extend((spool := Spool(path)).open())
                self._spool, self.durable = spool, True
            except FAULTS as error:
                self._fault.note(cause=str(error))
        self._next = self._messages[-1].number + 1 if self._messages else 0
        self._saved = range(self._messages[0].number if self._messages else 0, self._next)
        self._trim()

    def __len__(self) -> int:
        return len(self._messages)

    def put(self, id: str, topic: str, body: bytes, *, urgent: bool) -> None:
        """An urgent message is on disk when this returns; any other only if it has to wait."""
        with self._lock:
            self._messages.append(Message(self._next, id, topic, body))
            self._next += 1
            self._trim()
            self._save_later()
        if urgent:
            self._save(self._next)

    def first(self) -> Message | None:
        with self._lock:
            return self._messages[0] if self._messages else None

    def remove(self, message: Message) -> None:
        """Be done with the message that `first` gave."""
        with self._lock:
            if self._messages and self._messages[0] is message:
                self._messages.popleft()
            else:
                self.overflowed -= 1  # it was pushed out while on its way, so it is not lost
            self._save_later()
        if not self._messages:
            self._save(0)

    def close(self) -> None:
        with self._disk:
            self._save(self._next)
            with self._lock:
                spool, self._spool = self._spool, None
                if self._timer:
                    self._timer.cancel()
            if spool:
                spool.close()
        self._overflow.flush()

    def _trim(self) -> None:
        while len(self._messages) > self._capacity:
            self._messages.popleft()
            self.overflowed += 1
            self._overflow.note(capacity=self._capacity)

    def _save_later(self) -> None:
        if self._spool and not self._timer:
            self._timer = threading.Timer(SAVE_SECONDS, self._save_overdue, [self._next])
            self._timer.daemon = True
            self._timer.start()

    def _save_overdue(self, before: int) -> None:
        self._save(before)
        with self._lock:
            self._timer = None
            if self._saved != self._waiting():
                self._save_later()

    def _waiting(self) -> range:
        return range(self._messages[0].number if self._messages else self._next, self._next)

    def _save(self, before: int) -> None:
        """Make the spool hold what still waits, up to the number `before`."""
        with self._disk:
            with self._lock:
                saved = self._saved
                wanted = range(self._waiting().start, max(before, saved.stop))
                if not self._spool or wanted == saved:
                    return
                unsaved = takewhile(lambda m: m.number >= saved.stop, reversed(self._messages))
                new = [message for message in unsaved if message.number in wanted]
            try:
                self._spool.update(add=reversed(new), drop_before=wanted.start)
            except FAULTS as error:
                self.durable = False
                self._fault.note(cause=str(error))
            else:
                self._saved, self.durable = wanted, True

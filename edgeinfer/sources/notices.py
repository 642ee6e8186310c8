"""The notices that a live source sends among its frames."""

import hashlib
from collections.abc import Iterator

from edgeinfer import log
from edgeinfer.events import Recall, Status
from edgeinfer.store import Store
from edgeinfer.stream import Checkpoint, Notice
from edgeinfer.throttled_log import ThrottledLog


def recall(name: str, store: Store, address: str) -> Iterator[Notice]:
    """The notices with which the source called `name`, at `address`, begins if it has a memory."""
    digest = hashlib.sha256(ascii(address).encode()).hexdigest()[:16]
    yield Recall(name, store, digest)
    yield Checkpoint(name, store.update, {})  # so that `take` knows to wait for the later ones


class StatusReporter:
    """Gives a `Status` each time the source called `name` comes or goes, and logs its outages."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._is_online: bool | None = None
        self._cause: str | None = None
        self._told_cause: str | None = None
        self._outages = ThrottledLog("source offline", source=name)
        self._is_outage_logged = False

    def online(self) -> Iterator[Status]:
        """The source works."""
        if self._is_online:
            return
        if self._is_outage_logged:
            log.warning("source online", source=self._name)
        elif self._is_online is None:
            log.info("source online", source=self._name)
        self._is_online = True
        self._cause = None
        self._is_outage_logged = False
        yield Status(self._name, True)

    def offline(self, cause: str, *, needs_the_user: bool = False) -> Iterator[Status]:
        """The source has failed, perhaps once more. A new cause is told if it `needs_the_user`."""
        if cause == self._cause:
            self._is_outage_logged |= self._outages.note(cause=cause)
        else:
            self._is_outage_logged |= self._outages.note_change(cause=cause)
        self._cause = cause
        if self._is_online is not False or (needs_the_user and cause != self._told_cause):
            self._told_cause = cause
            self._is_online = False
            yield Status(self._name, False, cause)

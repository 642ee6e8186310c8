"""Logs in to cameras, and spaces the refused logins, since cameras lock an account after a few.

Refusals are kept for the whole process, by camera and password. So a stream that is started again,
another channel of the same recorder and a try on the page all share them, and an edited password
starts afresh.
"""

import hashlib
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from edgeinfer.network.address import Address
from edgeinfer.network.login import Challenge, Signer, best_challenge, parse_challenges
from edgeinfer.sources.live import OfflineError
from edgeinfer.stream import stopping

REFUSALS = (401, 403)
# Seconds after each refusal. The first three logins span the start of a camera, which may refuse
# even the right password.
PAUSES = (4.0, 45.0, 300.0, 1800.0)
_HELD_BACK = (
    "so that the camera does not lock the account, logins are minutes apart after the third, "
    "until the password is edited"
)
_POLL_SECONDS = 0.02
# How long others wait for the answer to a login. Snapshots, which log in all the time, wait less.
_TURN_SECONDS = 3.0
_SHORT_TURN_SECONDS = 0.1


class Reply(NamedTuple):
    status: int
    challenges: list[str]  # its `WWW-Authenticate` headers


@dataclass
class _Refusals:
    """An unbroken run of them."""

    count: int = 0
    cause: str = ""
    retry_at: float = -math.inf

    def add(self, cause: str, logins: int) -> None:
        self.count += logins
        self.cause = cause
        self.retry_at = time.monotonic() + PAUSES[min(self.count, len(PAUSES)) - 1]

    def error(self) -> OfflineError:
        cause = f"{self.cause}; {_HELD_BACK}" if self.count > 1 else self.cause
        return OfflineError.for_the_user(cause)


@dataclass
class _Account:
    """One password at one host and port."""

    refusals: _Refusals = field(default_factory=_Refusals)
    refusals_by_url: dict[str, _Refusals] = field(default_factory=lambda: defaultdict(_Refusals))
    working_urls: set[str] = field(default_factory=set)
    accepted_at: float = -math.inf
    busy_until: float = -math.inf


_accounts: dict[bytes, _Account] = defaultdict(_Account)
_lock = threading.RLock()


class CameraLogin:
    """The login of the camera at `address`, which may also be in its URL's path or query."""

    def __init__(self, address: Address) -> None:
        self._address = address
        key = ascii((address.host, address.port, address.login, address.secret_parameters))
        with _lock:
            self._account = _accounts[hashlib.sha256(key.encode()).digest()]

    def request(self, method: str, uri: str, send: Callable[[str | None], Reply]) -> Reply:
        """Make a request, and again with a login if it is asked for. Raises for a refusal.

        `send` takes the `Authorization` header, if there is one.
        """
        address = self._address
        self._wait_for_pause()
        if address.secret_parameters and not address.login:
            with self._turn():
                return self._checked(send(None))
        reply = send(None)
        if reply.status == 401 and address.login and reply.challenges:
            return self._log_in(method, uri, send, address.login, _challenge_in(reply))
        if reply.status in REFUSALS:
            raise OfflineError.refused(reply.status)  # no login was spent
        return reply

    def accepted(self) -> None:
        """The camera has begun to send."""
        account = self._account
        with _lock:
            account.refusals = _Refusals()
            account.refusals_by_url.pop(self._address.url, None)
            account.working_urls.add(self._address.url)
            account.accepted_at = time.monotonic()

    def refused(self, status: int, logins: int = 1) -> OfflineError:
        """Count so many refused logins, and give the error to raise."""
        error = OfflineError.refused(status)
        has_password = self._address.login or self._address.secret_parameters
        return self._count(str(error), logins) if has_password else error

    def perhaps_refused(self, cause: str) -> OfflineError:
        """For a failure by which some cameras refuse a login. It counts unless that has worked."""
        if self._account.working_urls:
            return OfflineError(cause)
        return self._count(f"{cause}, so the password may be wrong", 1)

    def _count(self, cause: str, logins: int) -> OfflineError:
        address = self._address
        account = self._account
        with _lock:
            if address.url in account.working_urls:  # so the password has been changed
                account.working_urls.clear()
                account.accepted_at = -math.inf
            # A channel that is closed to a good password must not hold the others back.
            if not account.working_urls:
                account.refusals.add(cause, logins)
            account.refusals_by_url[address.url].add(cause, logins)
            return self._refusals().error()

    def _log_in(
        self,
        method: str,
        uri: str,
        send: Callable[[str | None], Reply],
        login: tuple[str, str],
        challenge: Challenge,
    ) -> Reply:
        with self._turn():
            try:
                reply = send(Signer(challenge, *login).authorization(method, uri))
            except ConnectionResetError:
                raise self.perhaps_refused("the camera hung up on the login") from None
            fresh = best_challenge(parse_challenges(reply.challenges))
            if reply.status == 401 and fresh and fresh.is_stale and self._refusals().count < 2:
                # Some cameras call every refusal stale, so both count if this one fails too.
                reply = send(Signer(fresh, *login).authorization(method, uri))
                return self._checked(reply, logins=2)
            return self._checked(reply)

    def _checked(self, reply: Reply, logins: int = 1) -> Reply:
        if reply.status in REFUSALS:
            raise self.refused(reply.status, logins)
        return reply

    def _refusals(self) -> _Refusals:
        """Those that hold this URL back the longest."""
        with _lock:
            own = self._account.refusals_by_url[self._address.url]
            return max(self._account.refusals, own, key=lambda refusals: refusals.retry_at)

    def _check_not_held_back(self) -> None:
        refusals = self._refusals()
        if refusals.count > 1 and time.monotonic() < refusals.retry_at:
            raise refusals.error()

    def _wait_for_pause(self) -> None:
        """Only the first is short enough for that. Meanwhile the camera is left alone."""
        self._check_not_held_back()
        stopping().wait(max(0.0, self._refusals().retry_at - time.monotonic()))

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """One login at a time, so that a recorder's channels do not all fail at once."""
        account = self._account
        while True:
            with _lock:
                self._check_not_held_back()
                now = time.monotonic()
                if now >= max(account.busy_until, self._refusals().retry_at):
                    is_in_use = now - account.accepted_at < _TURN_SECONDS
                    ends = now + (_SHORT_TURN_SECONDS if is_in_use else _TURN_SECONDS)
                    account.busy_until = ends
                    break
            if stopping().wait(_POLL_SECONDS):
                raise OfflineError("stopped")
        try:
            yield
        finally:
            with _lock:
                if account.busy_until == ends:
                    account.busy_until = -math.inf


def _challenge_in(reply: Reply) -> Challenge:
    challenges = parse_challenges(reply.challenges)
    challenge = best_challenge(challenges)
    if challenge is None:
        offered = ascii(", ".join(map(str, challenges))[:80])
        raise OfflineError.for_the_user(
            f"the camera asks for a kind of login that is not supported, {offered}; "
            "set its authentication to Digest with MD5 or SHA-256"
        )
    return challenge

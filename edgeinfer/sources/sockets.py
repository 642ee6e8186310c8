"""Connections that give up after a silence, and soon after a stop."""

import io
import socket
import ssl
import time
from collections.abc import Callable
from typing import Any, TypeVar

from edgeinfer.sources.live import OfflineError
from edgeinfer.stream import stopping

T = TypeVar("T")

LONGEST_CALL = 1.5  # seconds for a call that cannot be interrupted: a stop waits two
_GLANCE = 0.2


def patiently(call: Callable[[], T], timeout: float) -> T:
    """Repeats a call that times out quickly, for `timeout` seconds or until a stop."""
    deadline, stop = time.monotonic() + timeout, stopping()
    while not stop.is_set() and time.monotonic() < deadline:
        try:
            return call()
        except TimeoutError:
            pass
    raise OfflineError.silent(timeout)


class Link(io.RawIOBase):
    """A TCP or TLS connection."""

    def __init__(self, host: str, port: int, timeout: float, tls: ssl.SSLContext | None) -> None:
        self._timeout = timeout
        self._socket: socket.socket | None = None
        wait = min(timeout, LONGEST_CALL)
        self._socket = patiently(lambda: socket.create_connection((host, port), wait), timeout)
        self._socket.settimeout(_GLANCE)
        if tls:
            self._socket = secure = tls.wrap_socket(
                self._socket, server_hostname=host, do_handshake_on_connect=False
            )
            try:
                patiently(secure.do_handshake, timeout)
            except BaseException:
                self.close()
                raise

    def sendall(self, data: bytes) -> None:
        assert self._socket
        self._socket.sendall(data)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        connected = self._socket
        assert connected
        return patiently(lambda: connected.recv_into(buffer), self._timeout)

    def close(self) -> None:
        """It does not count as `closed` afterwards, so a response may still be closed later."""
        if self._socket:
            self._socket.close()


def offline_for(error: Exception) -> OfflineError:
    """Only the system's own words are used: a library's message may quote the URL."""
    return OfflineError(getattr(error, "strerror", None) or f"bad answer ({type(error).__name__})")

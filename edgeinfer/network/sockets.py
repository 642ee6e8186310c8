"""Connections that give up after a silence, and soon after a stop."""

import io
import socket
import ssl
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from edgeinfer.network.tls import PinnedContext, fingerprint_of

T = TypeVar("T")

LONGEST_CALL = 1.5  # seconds for a call that cannot be interrupted: a stop waits two
POLL_SECONDS = 0.2


class SilenceError(OSError):
    """The other end did nothing for so many `seconds`, or a stop ended the wait."""

    def __init__(self, seconds: float) -> None:
        super().__init__(None, f"silent for {seconds:g} s")
        self.seconds = seconds


class StoppableSocket(io.RawIOBase):
    """A TCP connection to `host` and `port`, which is encrypted if there is a `tls` context.

    Each wait raises `SilenceError` after `timeout` seconds, or soon after `stop` is set. One
    attempt to connect, which no stop can end, lasts up to `connect_seconds`.
    """

    def __init__(
        self,
        host: str,
        port: int,
        timeout: float,
        stop: threading.Event,
        tls: ssl.SSLContext | None = None,
        connect_seconds: float = LONGEST_CALL,
    ) -> None:
        self._timeout = timeout
        self._stop = stop
        attempt = min(timeout, connect_seconds)
        self._socket = self._repeat(socket.create_connection, (host, port), attempt)
        try:
            self._socket.settimeout(POLL_SECONDS)
            # A request's head and body are sent apart, and the body must not wait for an ACK.
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if tls:
                self._socket = tls.wrap_socket(
                    self._socket, server_hostname=host, do_handshake_on_connect=False
                )
                self._repeat(self._socket.do_handshake)
            if isinstance(tls, PinnedContext):
                tls.check(self.fingerprint)
        except BaseException:
            self.close()
            raise

    @property
    def fingerprint(self) -> str:
        """Of the certificate at the other end."""
        assert isinstance(self._socket, ssl.SSLSocket)
        return fingerprint_of(self._socket.getpeercert(binary_form=True) or b"")

    @property
    def peer(self) -> str:
        """The IP address of the other end."""
        return str(self._socket.getpeername()[0])

    def fileno(self) -> int:
        return self._socket.fileno()

    def read_arrived(self, most: int) -> bytes:
        """What can be read without a wait, which may be nothing. Raises once it is closed."""
        self._socket.setblocking(False)
        try:
            data = self._socket.recv(most)
        except (BlockingIOError, ssl.SSLWantReadError):
            return b""
        finally:
            self._socket.settimeout(POLL_SECONDS)
        if not data:
            raise ConnectionAbortedError
        return data

    def sendall(self, data: bytes) -> None:
        unsent = memoryview(data)
        while unsent:
            sent = self._repeat(self._socket.send, unsent)
            unsent = unsent[sent:]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._repeat(self._socket.recv_into, buffer)

    def close(self) -> None:
        if hasattr(self, "_socket"):  # Python closes it too if it could not connect
            self._socket.close()
        super().close()

    def _repeat(self, call: Callable[..., T], *arguments: object) -> T:
        """Repeat a call that times out quickly, until it is done or the wait is over."""
        deadline = time.monotonic() + self._timeout
        while not self._stop.is_set() and time.monotonic() < deadline:
            try:
                return call(*arguments)
            except TimeoutError:
                continue
        raise SilenceError(self._timeout)

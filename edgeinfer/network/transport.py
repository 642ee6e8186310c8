"""Carries httpx's requests over `http.client` and a socket that a stop can interrupt.

httpx's own transport does not serve here. No stop ends its waits, it refuses the sloppy headers
of cheap cameras, and it copies a body piece by piece, which makes MJPEG dearer to read.
"""

import io
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any, NamedTuple

import httpx2

from edgeinfer.network.sockets import SilenceError, StoppableSocket
from edgeinfer.network.tls import trusting

_PORTS = {"http": 80, "https": 443}
_CHUNK_BYTES = 64 << 10


def body_of(response: httpx2.Response) -> HTTPResponse:
    """The unread body of a streamed response, as a file that can read straight into a buffer."""
    body: HTTPResponse = response.extensions["body"]
    return body


class _Server(NamedTuple):
    host: str
    port: int
    is_secure: bool


class Transport(httpx2.BaseTransport):
    """Has one connection at a time, which it uses again if the server allows that."""

    def __init__(
        self,
        timeout: float,
        stop: threading.Event,
        tls: ssl.SSLContext | None,
        connect_seconds: float,
    ) -> None:
        self._timeout = timeout
        self._stop = stop
        self._tls = tls
        self._connect_seconds = connect_seconds
        self._server: _Server | None = None
        self._socket: StoppableSocket | None = None
        self._is_idle = False  # the last answer on that socket has been read to its end

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        server = _server_of(request.url)
        if server == self._server and self._is_idle:
            try:
                return self._exchange(server, request)
            except SilenceError:
                raise
            except (OSError, HTTPException):
                pass  # the server had closed the idle connection
        self._connect(server)
        return self._exchange(server, request)

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None
        self._is_idle = False

    def _connect(self, server: _Server) -> None:
        self.close()
        tls = None
        if server.is_secure:
            tls = self._tls or _default_tls()
        self._socket = StoppableSocket(
            server.host, server.port, self._timeout, self._stop, tls, self._connect_seconds
        )
        self._server = server

    def _exchange(self, server: _Server, request: httpx2.Request) -> httpx2.Response:
        assert self._socket
        self._is_idle = False
        connection = HTTPConnection(server.host, server.port)
        connection.sock = _BorrowedSocket(self._socket)
        headers: Any = {name.decode(): value for name, value in request.headers.raw}
        target = request.url.raw_path.decode()
        try:
            connection.request(request.method, target, request.read() or None, headers)
            answer = connection.getresponse()
        except BaseException:
            self.close()
            raise
        is_kept_alive = not answer.will_close and request.headers.get("Connection") != "close"
        return httpx2.Response(
            answer.status,
            headers=[(name.encode(), text.encode("latin-1")) for name, text in answer.getheaders()],
            stream=_Body(answer, partial(self._release, answer, is_kept_alive)),
            extensions={"body": answer},
        )

    def _release(self, answer: HTTPResponse, is_kept_alive: bool) -> None:
        """The rest of a short answer is read, so that its connection can be used again."""
        if is_kept_alive:
            with suppress(OSError, HTTPException):
                answer.read(_CHUNK_BYTES)
                self._is_idle = answer.isclosed()
        answer.close()
        if not self._is_idle:
            self.close()


class _Body(httpx2.SyncByteStream):
    """Empty unless the request succeeded, since httpx would read a refusal without any limit."""

    def __init__(self, answer: HTTPResponse, release: Callable[[], None]) -> None:
        self._answer = answer
        self._release = release

    def __iter__(self) -> Iterator[bytes]:
        if 200 <= self._answer.status < 300:
            yield from iter(lambda: self._answer.read1(_CHUNK_BYTES), b"")

    def close(self) -> None:
        self._release()


class _BorrowedSocket(io.RawIOBase):
    """A socket for `http.client`, which closes it while it is still of use."""

    def __init__(self, socket: StoppableSocket) -> None:
        self._socket = socket

    def sendall(self, data: bytes) -> None:
        self._socket.sendall(data)

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(_BorrowedSocket(self._socket))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._socket.readinto(buffer)


def _server_of(url: httpx2.URL) -> _Server:
    if url.scheme not in _PORTS:
        raise httpx2.UnsupportedProtocol("the URL is not HTTP")
    return _Server(url.raw_host.decode(), url.port or _PORTS[url.scheme], url.scheme == "https")


_default_tls = cache(partial(trusting, None))

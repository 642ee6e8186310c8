"""The HTTP client of cameras and webhooks. It is slow to import, so they do that on first use."""

import logging
import ssl
import threading
from contextvars import ContextVar
from http.client import HTTPException
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2

from edgeinfer.network.sockets import LONGEST_CALL
from edgeinfer.network.transport import Transport

# What a request, or the reading of its answer, may raise. Their texts may quote the URL.
FAULTS = (OSError, HTTPException, httpx2.HTTPError, httpx2.InvalidURL, ValueError)

# httpx logs each request's URL, which may hold a secret. The application's own requests still show.
_is_own_request = ContextVar("is_own_request", default=False)
logging.getLogger("httpx2").addFilter(lambda _record: not _is_own_request.get())


class Client(httpx2.Client):
    """A client that uses no proxy, keeps no cookie, follows no redirect and logs no URL.

    Each wait gives up after `timeout` seconds, or soon after `stop` is set. One attempt to connect,
    which no stop can end, lasts up to `connect_seconds`. `tls` says whom to trust for https, and by
    default that is the system's authorities. Only one thread may use it.
    """

    def __init__(
        self,
        timeout: float,
        stop: threading.Event,
        tls: ssl.SSLContext | None = None,
        connect_seconds: float = LONGEST_CALL,
    ) -> None:
        super().__init__(
            transport=Transport(timeout, stop, tls, connect_seconds),
            trust_env=False,
            headers={"User-Agent": "edgeinfer", "Accept-Encoding": "identity"},
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        )

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        token = _is_own_request.set(True)
        try:
            return super().send(request, **options)
        finally:
            _is_own_request.reset(token)

"""Results as JSON, posted to a URL."""

import re
import ssl
import threading
from base64 import b64encode
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from urllib.parse import quote

from edgeinfer.errors import ConfigError
from edgeinfer.events import new_id
from edgeinfer.network.address import Address
from edgeinfer.sinks.base import PathLike, Sink
from edgeinfer.sinks.delivery import CAPACITY, deliver_to
from edgeinfer.sinks.receiver import (
    ANSWER_SECONDS,
    Message,
    Receiver,
    RejectedError,
    UnreachableError,
)
from edgeinfer.sinks.records import encode

# These blame one message. Any other refusal would meet the next one too, so the queue waits.
_REJECTIONS = {400, 409, 412, 413, 418, 422, 451}
_OWN_HEADERS = {"content-length", "transfer-encoding", "idempotency-key"}
_LONGEST_RETRY_AFTER = 300  # seconds


def webhook(
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    ca: PathLike | None = None,
    spool: PathLike | None = None,
    capacity: int = CAPACITY,
) -> Sink:
    """POST each result and camera status as JSON, in order and at least once.

    Args:
        url: Where to post. A login in it becomes basic authentication. Redirects are not followed.
        headers: More headers for each request, such as a token.
        ca: The PEM certificate of a private authority, for `https`.
        spool: An SQLite file in which undelivered messages outlive the program.
        capacity: The most messages that may wait for an absent receiver.
    """
    address = Address.parse(url, protocols=["http"])
    endpoint = partial(_Endpoint, address.url, address.tls(ca), _headers(address, headers or {}))
    return deliver_to(
        endpoint, name="webhook", address=str(address), spool=spool, capacity=capacity
    )


def try_webhook(url: str, headers: Mapping[str, str], source: str) -> None:
    """Post one record that is marked as a test, and raise unless it is taken."""
    address = Address.parse(url, protocols=["http"])
    message = Message(0, new_id(), "", encode({"source": source, "test": True}))
    with closing(_Endpoint(address.url, address.tls(None), _headers(address, headers))) as endpoint:
        endpoint.send(message)


def _headers(address: Address, given: Mapping[str, str]) -> dict[str, str]:
    headers = {"Content-Type": "application/json"}
    if address.login:  # as a header, so that a given one can replace it
        login = b64encode(":".join(address.login).encode())
        headers["Authorization"] = f"Basic {login.decode()}"
    for name, value in given.items():
        if not (isinstance(name, str) and re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII)):
            raise ConfigError("a header's name must be one word, without a colon")
        if name.lower() in _OWN_HEADERS:
            raise ConfigError(f"header {name}: the webhook sets it for each message")
        if not (isinstance(value, str) and re.fullmatch(r"[ -~]*", value.strip())):
            raise ConfigError(f"header {name}: its value must be one line of ASCII text")
        headers[name.title()] = value.strip()
    return headers


class _Endpoint(Receiver):
    def __init__(self, url: str, tls: ssl.SSLContext | None, headers: dict[str, str]) -> None:
        from edgeinfer.network.http import Client

        self._url = url
        self._headers = headers
        self._aborted = threading.Event()
        # The receiver may be far away, and no stop waits for this thread.
        self._client = Client(ANSWER_SECONDS, self._aborted, tls, connect_seconds=ANSWER_SECONDS)

    def send(self, message: Message) -> None:
        headers = self._headers | {"Idempotency-Key": quote(message.id)}
        with self._client.stream(
            "POST", self._url, content=message.body, headers=headers
        ) as answer:
            status = answer.status_code
        if answer.is_success:
            return
        if status in _REJECTIONS:
            raise RejectedError(f"HTTP {status}")
        if 300 <= status < 400:
            raise UnreachableError(f"HTTP {status}: redirects are not followed; give the final URL")
        wait = answer.headers.get("Retry-After", "")
        seconds = min(float(wait), _LONGEST_RETRY_AFTER) if wait.isdecimal() else 0
        raise UnreachableError(f"HTTP {status}", seconds)

    def abort(self) -> None:
        self._aborted.set()

    def close(self) -> None:
        self._client.close()

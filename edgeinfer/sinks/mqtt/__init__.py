"""Results on an MQTT broker: each region's present state, and the history beside it."""

import os
import threading
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from urllib.parse import unquote

from edgeinfer.errors import ConfigError, MissingExtraError
from edgeinfer.events import Event, place_of
from edgeinfer.findings import Visit
from edgeinfer.network.address import Address
from edgeinfer.sinks.base import PathLike, Sink
from edgeinfer.sinks.delivery import CAPACITY, deliver_to
from edgeinfer.sinks.mqtt.connection import Connection, WrongVersionError
from edgeinfer.sinks.mqtt.installation import Installation
from edgeinfer.sinks.mqtt.present import Present
from edgeinfer.sinks.mqtt.publisher import Publisher
from edgeinfer.sinks.mqtt.topics import Topics
from edgeinfer.sinks.records import is_finding


def mqtt(
    url: str,
    *,
    username: str | None = None,
    password: str | None = None,
    ca: PathLike | None = None,
    name: str | None = None,
    discovery: str | None = "homeassistant",
    on: str | Mapping[str, str] | None = None,
    pictures: bool = False,
    spool: PathLike | None = None,
    capacity: int = CAPACITY,
    installation: Installation | None = None,
) -> Sink:
    """Publish each region's present state or count, and every result and status, to a broker.

    Args:
        url: The broker, with the topics' prefix as its path, as in `mqtt://localhost/home`. The
            prefix is `edgeinfer` by default.
        username: In place of the one in the URL.
        password: Likewise. It is plain text, not percent-encoded.
        ca: The PEM certificate of a private authority, for `mqtts`.
        name: Fixes the topic that says whether this sink is running. By default each run has a
            random one.
        discovery: Home Assistant's discovery prefix, or None to make no entities.
        on: The label for which a binary sensor is on, or a mapping from regions to their labels.
        pictures: Whether to publish the picture of each visit, and of each event. Events need
            `classify(keep_frames=True)` for that.
        spool: An SQLite file in which undelivered messages outlive the program.
        capacity: The most messages that may wait for an absent broker.
        installation: The daemon's description of its cameras. Other programs leave it out.
    """
    address, prefix = _parse(url, username, password, discovery)
    tls = address.tls(ca)
    if not find_spec("paho"):
        raise MissingExtraError("MQTT", "camera")

    def publisher() -> Publisher:
        present = Present(installation, on, pictures)
        return Publisher(address, tls, Topics(prefix, discovery), name, present, installation)

    sink = deliver_to(publisher, name="mqtt", address=str(address), spool=spool, capacity=capacity)
    return replace(sink, state_key=_state_key)


def try_broker(url: str, username: str | None, password: str | None) -> None:
    """Log in and publish one message on `PREFIX/test`, and raise unless the broker takes it."""
    address, prefix = _parse(url, username, password, discovery=None)
    topic = f"{prefix}/test"

    def publish(*, is_version_5: bool) -> None:
        client_id = f"edgeinfer{os.urandom(6).hex()}"
        connection = Connection(
            client_id, topic, lambda *_: None, threading.Event(), is_version_5=is_version_5
        )
        with closing(connection):
            connection.open(address, address.tls(None))
            connection.publish(topic, b"test")

    try:
        publish(is_version_5=True)
    except WrongVersionError:
        publish(is_version_5=False)


def _parse(
    url: str, username: str | None, password: str | None, discovery: str | None
) -> tuple[Address, str]:
    """The broker, and the topics' prefix."""
    address = Address.parse(url, username, password, protocols=["mqtt"])
    if "?" in address.target or "@" in address.target:
        raise ConfigError("an MQTT URL has no ? part; percent-encode any / ? @ in the password")
    if address.login and not address.login[0]:
        raise ConfigError("an MQTT password needs a username")
    if address.login and not address.login[0].isprintable():
        raise ConfigError("the MQTT username must be one line of UTF-8 text")
    prefix = unquote(address.target).strip("/") or "edgeinfer"
    Topics(prefix, discovery).check()
    return address, prefix


def _state_key(result: object) -> str | None:
    """A place's label and its visits have topics apart, and views of found things set neither."""
    if isinstance(result, Visit):
        return f"the visits of {place_of(result)}"
    if is_finding(result) and not isinstance(result, Event):
        return None
    return place_of(result)

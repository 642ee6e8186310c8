"""Results on an MQTT broker: each region's present state, and the history beside it."""

import os
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from edgeinfer.errors import ConfigError, InputError, MissingExtraError
from edgeinfer.reminder import Reminder
from edgeinfer.sinks.courier import (
    ANSWER_SECONDS,
    CAPACITY,
    PathLike,
    Receiver,
    Sink,
    UnreachableError,
    encode,
    sink,
)
from edgeinfer.sinks.records import Result, record
from edgeinfer.sinks.spool import Message
from edgeinfer.sinks.topics import OFFLINE, ONLINE, Topics, level, place
from edgeinfer.sources.address import Address
from edgeinfer.steps.events import Event, Status
from edgeinfer.vision import Prediction

if TYPE_CHECKING:
    from paho.mqtt.client import Client, MQTTMessage

KEEPALIVE_SECONDS = 20
MOST_STATES = 1024
_UNNAMED_RUN = re.compile(r"/run-[0-9a-f]{12}/running$")


def mqtt(
    url: str,
    *,
    username: str | None = None,
    password: str | None = None,
    ca: PathLike | None = None,
    name: str | None = None,
    discovery: str | None = "homeassistant",
    spool: PathLike | None = None,
    capacity: int = CAPACITY,
) -> Sink:
    """Publish results under the prefix that is the URL's path, as in `mqtt://localhost/home`.

    `ca` is the certificate of a private authority, for `mqtts`. `name` fixes the topic that says
    whether this sink is running. `discovery` is Home Assistant's prefix, or None. Up to `capacity`
    messages wait for an absent broker; with a `spool` file they also outlive the program.
    """
    address = Address.parse(url, username, password, protocols=["mqtt"])
    if "?" in address.target or "@" in address.target:
        raise ConfigError("an MQTT URL has no ? part; percent-encode any / ? @ in the password")
    if address.login and not address.login[0]:
        raise ConfigError("an MQTT password needs a username")
    if address.login and not address.login[0].isprintable():
        raise ConfigError("the MQTT username must be one line of UTF-8 text")
    topics = Topics(unquote(address.target).strip("/") or "edgeinfer", discovery)
    if tls := address.tls(ca):
        tls.sslsocket_class = _TidySocket
    if not find_spec("paho"):
        raise MissingExtraError("MQTT", "camera")
    return sink("mqtt", str(address), lambda: _Broker(address, tls, topics, name), spool, capacity)


class _TidySocket(ssl.SSLSocket):
    """Closes itself when the handshake fails, which the client omits."""

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError:
            self.close()
            raise


class _Present:
    """The retained messages that say how things are now. None of it comes from the spool."""

    def __init__(self, topics: Topics, program: str) -> None:
        self._topics, self._program = topics, program
        self._labels: dict[str, str] = {}
        self._all: dict[str, bytes] = {}
        self._changed: dict[str, bytes] = {}
        self._lock = threading.Lock()
        self._crowd = Reminder("too many regions; no MQTT state for new ones", most=MOST_STATES)

    def set_status(self, status: Status) -> None:
        with self._lock:
            self._set(self._topics.camera(status.source), ONLINE if status.online else OFFLINE)

    def set_state(self, result: Event | Prediction) -> None:
        origin, best = result.origin, result if isinstance(result, Event) else result.top[0]
        topic, camera = self._topics.state(origin), self._topics.camera(origin.feed)
        with self._lock:
            if self._labels.get(topic) == best.label:
                return
            if topic not in self._labels and len(self._labels) >= MOST_STATES:
                self._crowd.note(source=origin.feed)
                return
            self._labels[topic] = best.label
            fields = record(result) | {"running": self._program}
            self._set(topic, encode({"label": best.label, "score": round(best.score, 6)} | fields))
            self._set(camera, self._all.get(camera, ONLINE))
            # After the state, so that an earlier run's state never shows as available.
            self._set(self._topics.current(topic), ONLINE)
            if self._topics.discovery:
                config, sensor = self._topics.sensor(origin, self._program)
                self._set(config, encode(sensor))

    def disown(self, topic: str, state: bytes) -> None:
        """A state that an earlier run of this name left may be of a region that is gone."""
        with self._lock:
            if topic not in self._labels and encode(self._program) in state:
                self._set(self._topics.current(topic), OFFLINE)

    def take(self, *, everything: bool) -> dict[str, bytes]:
        """What has changed since the last call."""
        with self._lock:
            changed, self._changed = self._changed, {}
            return dict(self._all) if everything else changed

    def _set(self, topic: str, payload: bytes) -> None:
        if self._all.get(topic) != payload:
            self._all[topic] = self._changed[topic] = payload


class _Broker(Receiver):
    """Drives the client from the courier's thread, and makes a new one for each connection."""

    def __init__(
        self, address: Address, tls: ssl.SSLContext | None, topics: Topics, name: str | None
    ) -> None:
        self._address, self._tls, self._topics = address, tls, topics
        self._id = os.urandom(6).hex()  # a broker throws out a client whose id another one uses
        self._program = topics.program(level(name or f"run-{self._id}"))
        self._present = _Present(topics, self._program)
        self._client: Client | None = None
        self._corrections: dict[str, bytes] = {}
        self._refusal: str | None = None
        self._aborted = False

    def accept(self, result: Result) -> str:
        if isinstance(result, Status):
            self._present.set_status(result)
        if isinstance(result, Status | InputError):
            return place(result.source)
        origin = result.origin
        lone_photo = origin.number is None and not (origin.live or origin.folder or origin.region)
        if isinstance(result, Event) or not lone_photo:
            self._present.set_state(result)
        return place(*origin.key)

    def attend(self) -> None:
        if fresh := not self.connected:
            self._connect()
        self._exchange(0)
        corrections, self._corrections = self._corrections, {}
        for topic, payload in (self._present.take(everything=fresh) | corrections).items():
            self._publish(topic, payload, retain=True)

    def send(self, message: Message) -> None:
        self._publish(self._topics.event(message.topic), message.body, retain=False)

    def abort(self) -> None:
        self._aborted = True

    def close(self) -> None:
        # No need to wait: a broker that misses the first also misses the second, and uses the will.
        if self._client and self.connected:
            self._client.publish(self._program, OFFLINE, retain=True)
            self._client.disconnect()
        self._hang_up()

    def _connect(self) -> None:
        from paho.mqtt.client import Client
        from paho.mqtt.enums import CallbackAPIVersion

        self._hang_up()
        address, self._refusal = self._address, None
        client = Client(
            CallbackAPIVersion.VERSION2, f"edgeinfer{self._id}", reconnect_on_failure=False
        )
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.will_set(self._program, OFFLINE, qos=1, retain=True)
        if address.login:
            username, password = address.login
            client.username_pw_set(username, password or None)
        if self._tls:
            client.tls_set_context(self._tls)
        self._client = client
        client.connect(address.host, address.port, KEEPALIVE_SECONDS)
        if isinstance(sock := client.socket(), socket.socket):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._wait_until(client.is_connected)
        self._read_states(client)
        client.subscribe(self._topics.program("+"))
        self._corrections, self.connected = {self._program: ONLINE}, True

    def _read_states(self, client: "Client") -> None:
        """The broker sends what it has retained before it answers the next request."""
        done = threading.Event()
        client.on_unsubscribe = lambda *_: done.set()
        client.subscribe([(states, 0) for states in self._topics.every_state()])
        client.unsubscribe(self._topics.every_state())
        self._wait_until(done.is_set)

    def _on_connect(self, _client: object, _data: object, _flags: object, *answer: Any) -> None:
        if (reason := answer[0]).is_failure:
            self._refusal = f"the broker refused the connection: {reason}"

    def _on_message(self, _client: object, _data: object, message: "MQTTMessage") -> None:
        if message.topic.endswith("/state"):
            self._present.disown(message.topic, bytes(message.payload))
        elif message.topic == self._program:
            if message.payload != ONLINE:  # such as the late will of a run with the same name
                self._corrections[self._program] = ONLINE
        elif message.retain and message.payload == OFFLINE and _UNNAMED_RUN.search(message.topic):
            self._corrections[message.topic] = b""  # or every run would leave a topic for ever

    def _publish(self, topic: str, payload: bytes, *, retain: bool) -> None:
        assert self._client
        receipt = self._client.publish(topic, payload, qos=1, retain=retain)
        self._wait_until(lambda: not receipt.rc and receipt.is_published())

    def _wait_until(self, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + ANSWER_SECONDS
        while not done():
            if self._aborted or time.monotonic() > deadline:
                self._hang_up()
                raise UnreachableError("the broker does not answer")
            self._exchange(0.1)

    def _exchange(self, seconds: float) -> None:
        if not self._client or not self._client.socket() or self._client.loop(seconds):
            self._hang_up()
            raise UnreachableError(self._refusal or "the broker closed the connection")

    def _hang_up(self) -> None:
        client, self._client, self.connected = self._client, None, False
        if client and (sock := client.socket()):
            sock.close()

"""What goes on which MQTT topic, and how Home Assistant is told of it."""

import hashlib
import re
from dataclasses import dataclass
from urllib.parse import quote

from edgeinfer.errors import ConfigError
from edgeinfer.vision import Origin

ONLINE, OFFLINE = b"online", b"offline"
_LONGEST_LEVEL = 200


@dataclass(frozen=True)
class Topics:
    """Each kind of topic has a last level of its own, so no name can pose as another kind."""

    prefix: str
    discovery: str | None

    def __post_init__(self) -> None:
        for name, topic in ("the URL's path", self.prefix), ("discovery", self.discovery):
            if topic is not None and not _is_topic(topic):
                raise ConfigError(f"{name} must be a topic of 1 to 500 characters without + # or $")

    def state(self, origin: Origin) -> str:
        return f"{self.prefix}/{place(*origin.key)}/state"

    def current(self, state: str) -> str:
        """Says whether the program that wrote the `state` topic still keeps it."""
        return f"{state.removesuffix('/state')}/current"

    def every_state(self) -> list[str]:
        return [f"{self.prefix}/+/state", f"{self.prefix}/+/+/state"]

    def event(self, place: str) -> str:
        return f"{self.prefix}/{place}/event"

    def camera(self, feed: str) -> str:
        return f"{self.prefix}/{place(feed)}/status"

    def program(self, level: str) -> str:
        return f"{self.prefix}/programs/{level}/running"

    def sensor(self, origin: Origin, program: str) -> tuple[str, dict[str, object]]:
        """The topic and content of the message that makes a region a Home Assistant sensor."""
        state, camera = self.state(origin), self.camera(origin.feed)
        unique_id = f"edgeinfer_{_digest(state)}"
        return f"{self.discovery}/sensor/{unique_id}/config", {
            "name": origin.region,  # None names the sensor after its device
            "unique_id": unique_id,
            "state_topic": state,
            "value_template": "{{ value_json.label[:255] }}",  # its limit for a state
            "json_attributes_topic": state,
            "availability": [{"topic": topic} for topic in (program, camera, self.current(state))],
            "availability_mode": "all",
            "qos": 1,
            "device": {"identifiers": [f"edgeinfer_{_digest(camera)}"], "name": origin.feed},
            "origin": {"name": "edgeinfer"},
        }


def place(feed: str, region: str | None = None) -> str:
    """One topic level for the camera, and one for the region if there is one."""
    return level(feed) if region is None else f"{level(feed)}/{level(region)}"


def level(name: str) -> str:
    """A name as one topic level. Different names give different levels."""
    text = quote(name, safe="", errors="surrogatepass")
    return text if len(text) <= _LONGEST_LEVEL else f"{text[:100]}={_digest(text)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _is_topic(text: object) -> bool:
    return (
        isinstance(text, str) and text.isprintable() and bool(re.fullmatch("[^+#$]{1,500}", text))
    )

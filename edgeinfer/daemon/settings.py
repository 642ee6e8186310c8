"""What can be set up on the page: cameras, regions and sinks. The store keeps these."""

from typing import Literal

from msgspec import Struct

from edgeinfer.pipeline.spec import Edges

BROKER = "mqtt"  # its key among the sinks, as in the config
WEBHOOK = "webhooks."  # what the key of a webhook starts with

Job = Literal["state", "model", "visitors", "ignore"]


class Endpoint(Struct, frozen=True):
    """An address with its login."""

    url: str  # without the login, but its path or query may hold a secret. Or else a device
    username: str | None = None
    password: str | None = None


class CameraSettings(Endpoint, frozen=True):
    fps: float = 5.0
    fingerprint: str | None = None  # of the certificate that is trusted at this host and port
    patience: float | None = None


class SinkSettings(Endpoint, frozen=True):
    pictures: bool = False  # for a broker


class RegionSettings(Struct, frozen=True):
    box: Edges
    job: Job = "state"
    model: str | None = None  # by its served name; by default the camera's
    finder: str | None = None  # of visitors; by default the camera's, or else motion
    on: str | None = None  # the label for which its binary sensor is on

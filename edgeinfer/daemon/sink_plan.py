"""The sinks that a config describes. None is opened here."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import edgeinfer as ei
from edgeinfer.daemon.config.mistakes import Mistakes
from edgeinfer.daemon.config.schema import Config
from edgeinfer.sinks.base import Sink
from edgeinfer.sinks.mqtt.installation import Installation
from edgeinfer.sinks.snapshots import check_apart


@dataclass(frozen=True)
class SinkPlan:
    settings: object  # all that it was made from; while they are equal, it runs on
    sink: Sink
    spool: Path | None = None
    url: str | None = None


def plan_sinks(
    config: Config, installation: Installation | None, mistakes: Mistakes
) -> dict[str, SinkPlan]:
    """MQTT comes first, so that a sink which holds a folder up does not delay its state."""
    sinks: dict[str, SinkPlan] = {}
    state_folder = config.server.state

    def add(key: str, make: Callable[..., Sink], **settings: Any) -> None:
        if "spool" in settings:
            path = state_folder / "spool" / f"{quote(key, safe='')}.db"
            settings["spool"] = path if settings["spool"] else None
        with mistakes.at(key):
            sink = make(**settings)
            sinks[key] = SinkPlan(settings, sink, settings.get("spool"), settings.get("url"))

    if config.mqtt:
        settings = asdict(config.mqtt) | {"discovery": config.mqtt.discovery or None}
        del settings["commands"]  # which the installation carries out
        add("mqtt", ei.mqtt, **settings, name=config.name, installation=installation)
    for name, webhook in config.webhooks.items():
        add(f"webhooks.{name}", ei.webhook, **asdict(webhook))
    if config.snapshots:
        folder = config.snapshots.folder or state_folder / "snapshots"
        add("snapshots", ei.snapshots, folder=folder, max_bytes=config.snapshots.max_bytes)
        for camera in config.cameras.values():
            with mistakes.at("snapshots"):
                check_apart(folder, str(camera.source))
    return sinks

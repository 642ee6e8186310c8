"""How the daemon and its cameras are known on a broker."""

import hashlib
import os
import socket
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from edgeinfer.daemon.camera_plan import CameraPlan
from edgeinfer.network.address import Address
from edgeinfer.sinks.mqtt.installation import Camera
from edgeinfer.store import Store


def installation_id(store: Store, config: Path | None) -> str:
    """Random. Where nothing can be written, it is made from what stays the same."""
    key = ("installation",)
    if not store.get(key, str):
        store.update({key: os.urandom(8).hex()})
        if not store.is_durable:
            store.update({key: _digest(_machine(), config and config.absolute())})
    return str(store.get(key, str))


def describe(plan: CameraPlan) -> Camera:
    config = plan.config
    regions = {region: plan.on_label(region) for region in plan.regions}
    return Camera(
        regions=regions,
        has_other_regions=bool(config.steps),
        source=_identity(config.source),
        model="Watched folder" if plan.is_folder else "Camera",
        enabled=config.enabled,
        visited=frozenset(filter(plan.has_visits, plan.regions)),
    )


def _identity(source: str | int) -> str:
    """A camera on the network is the same from any machine. A device or a folder is not."""
    if "://" not in str(source):
        return _digest(_machine(), source)
    address = Address.parse(str(source))
    is_local = address.host == "localhost"
    with suppress(ValueError):
        is_local = ip_address(address.host).is_loopback
    return _digest(_machine() if is_local else "", address.shown)


def _machine() -> str:
    with suppress(OSError):
        return socket.gethostname() + Path("/etc/machine-id").read_text()
    return socket.gethostname()


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]

"""What `init` finds out about cameras, and the first config that it writes for them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from os.path import exists
from pathlib import Path

import anyio

import edgeinfer as ei
from edgeinfer.daemon.config.schema import CONFIG_VERSION
from edgeinfer.daemon.probe import first_frame, is_large
from edgeinfer.models.hub import DEFAULT_MODEL
from edgeinfer.network.address import Address
from edgeinfer.network.tls import parse_fingerprint
from edgeinfer.pipeline.build import live_frames
from edgeinfer.pipeline.spec import SourceSpec
from edgeinfer.vision.orientation import Size


@dataclass
class Probe:
    name: str
    source: str
    fingerprint: str | None = None
    size: Size | None = None
    problem: str = ""

    def __str__(self) -> str:
        if self.size is None:
            return f"{self.name}: offline: {self.problem}"
        hint = "; its substream would take far less CPU" if is_large(self.size) else ""
        return f"{self.name}: {self.size[0]}x{self.size[1]}{hint}"

    @property
    def secret(self) -> str | None:
        """The private file that holds the source, if it has a password in it."""
        if "://" not in self.source:
            return None
        address = Address.parse(self.source)
        return f"{self.name}.secret" if address.login or address.shown != address.url else None


def probe_all(sources: list[str], fingerprints: Sequence[str] = ()) -> list[Probe]:
    """Waits for one picture from each, all at once. `fingerprints` are for those that use TLS."""
    probes = [Probe(f"camera{number}", source) for number, source in enumerate(sources, 1)]
    if fingerprints:
        secure = [
            one for one in probes if "://" in one.source and Address.parse(one.source).is_secure
        ]
        if len(secure) != len(fingerprints):
            raise ei.ConfigError(
                "give one --fingerprint for each https:// or rtsps:// camera, in their order"
            )
        for probe, fingerprint in zip(secure, fingerprints, strict=True):
            probe.fingerprint = parse_fingerprint(fingerprint)
    streams = [
        live_frames(probe.source, SourceSpec(fingerprint=probe.fingerprint), name=probe.name)
        for probe in probes
    ]

    async def look(probe: Probe, frames: ei.Stream[ei.Frame]) -> None:
        try:
            probe.size = (await first_frame(frames)).picture.size
        except ei.DeviceError as error:
            probe.problem = str(error)

    async def look_at_all() -> None:
        async with anyio.create_task_group() as tasks:
            for probe, frames in zip(probes, streams, strict=True):
                tasks.start_soon(look, probe, frames)

    anyio.run(look_at_all)
    return probes


def config_text(probes: list[Probe]) -> str:
    cameras = "".join(map(_camera_text, probes))
    return f"""\
version = {CONFIG_VERSION}

# [server]
# host = "0.0.0.0"  # so that other machines can open the page

[[models]]
model = "{DEFAULT_MODEL}"
{cameras}
# The page can add cameras and connect a broker. What is set here instead is read-only there.
# [mqtt]
# url = "mqtt://localhost/edgeinfer"
"""


def _camera_text(probe: Probe) -> str:
    is_file = "://" not in probe.source and exists(probe.source)
    source = str(Path(probe.source).absolute()) if is_file else probe.source
    value = (
        f'{{ file = "{probe.secret}" }}' if probe.secret else json.dumps(source, ensure_ascii=False)
    )
    trust = f'fingerprint = "{probe.fingerprint}"\n' if probe.fingerprint else ""
    return f"""
[cameras.{probe.name}]
source = {value}
{trust}fps = 2
gate = true  # classify only when the picture changes
# patience = 2  # far less CPU for a state such as a door; what is briefer than 2 s can be missed
# regions.door.box = [0.1, 0.2, 0.4, 0.9]  # left, top, right, bottom; the page can draw it
"""

"""Which of a mode's devices this machine has."""

from collections.abc import Mapping
from dataclasses import dataclass

from edgeinfer.errors import DeviceError
from edgeinfer.runtime.modes import HardwareMode
from edgeinfer.runtime.providers import ORT_CPU, ROUTES, Route


@dataclass(frozen=True)
class Device:
    route: Route

    @property
    def provider(self) -> str:
        return self.route.provider

    @property
    def is_cpu(self) -> bool:
        return self.route.kind == "CPU"

    @property
    def max_streams(self) -> int | None:
        return self.route.max_streams

    def __str__(self) -> str:
        return self.route.label


CPU = Device(ORT_CPU)


def find_devices(
    mode: HardwareMode,
    *,
    device_id: int | None = None,
    options: Mapping[str, str] | None = None,
    allow_emulation: bool = False,
) -> list[Device]:
    if ORT_CPU not in ROUTES[mode]:
        raise DeviceError(f"mode {mode.name} has no device here: {ROUTES[mode][-1].install}")
    return [CPU]

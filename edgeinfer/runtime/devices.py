"""Which of a mode's devices this machine has."""

import platform
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

import onnxruntime as ort

from edgeinfer import log
from edgeinfer.errors import ConfigError, DeviceError
from edgeinfer.runtime import plugins
from edgeinfer.runtime.modes import HardwareMode
from edgeinfer.runtime.providers import OPENVINO_CPU, ORT_CPU, QNN, ROUTES, Route


@dataclass(frozen=True)
class Device:
    """Plain data, from which any process can load a session."""

    route: Route
    name: str = ""  # the provider's own, where it gives one
    id: int | None = None
    place: int | None = None  # in its plugin's list; None for a built-in provider
    is_emulated: bool = False
    is_automatic: bool = False  # AUTO chose it
    options: tuple[tuple[str, str], ...] = ()  # the caller's

    @property
    def provider(self) -> str:
        return self.route.provider

    @property
    def is_cpu(self) -> bool:
        """Whether it is the host's own cores."""
        return self.route.kind == "CPU"

    @property
    def max_streams(self) -> int | None:
        return self.route.max_streams

    def __str__(self) -> str:
        number = "" if self.id is None else f" {self.id}"
        note = "emulated" if self.is_emulated else self.name
        return self.route.label + number + ("" if note in ("", self.route.kind) else f" ({note})")


CPU = Device(ORT_CPU)


def find_devices(
    mode: HardwareMode,
    *,
    device_id: int | None = None,
    options: Mapping[str, str] | None = None,
    allow_emulation: bool = False,
) -> list[Device]:
    """Best first, and never none. Only loading a model shows whether a device works."""
    if device_id is not None and device_id < 0:
        raise ConfigError(f"device_id counts from 0, so it cannot be {device_id}")
    routes, is_automatic = ROUTES[mode], mode == HardwareMode.AUTO
    settings = tuple(sorted((key, str(value)) for key, value in (options or {}).items()))
    found: list[Device] = []
    reasons: list[str] = []
    for route in filter(_is_installed, routes):
        try:  # an emulator is slower than the CPU that runs it, so AUTO never wants one
            device = _choose(route, device_id, allow_emulation and not is_automatic)
        except DeviceError as error:
            reasons.append(f"{route.label}: {error}")
            log.debug("no device", reason=reasons[-1])
        else:
            found.append(replace(device, is_automatic=is_automatic, options=settings))
    found.sort(key=lambda device: device.is_emulated)
    if ORT_CPU in routes:
        return [*found, CPU]
    if not found:
        if missing := [route for route in routes if not _is_installed(route)]:
            ways = (f"{route.label} needs {route.install}" for route in missing)
            reasons.append(", ".join(ways))
        raise DeviceError(f"no device for mode {mode.name}: {'; '.join(reasons)}")
    return found


def _is_installed(route: Route) -> bool:
    is_built_in = route.provider in plugins.built_in_providers()
    return route != ORT_CPU and (is_built_in or plugins.has_plugin(route))


def _choose(route: Route, device_id: int | None, allow_emulation: bool) -> Device:
    is_built_in = route.provider in plugins.built_in_providers()
    listed = _built_in(route) if is_built_in else _plugged_in(route)
    if not listed:
        raise DeviceError(f"it lists no {route.kind}; it needs the hardware and {route.needs}")
    devices = [device for device in listed if not device.is_emulated]
    if not (devices or allow_emulation):
        raise DeviceError(
            f"there is no real {route.kind}, and an emulator counts only with allow_emulation "
            "(--allow-emulation)"
        )
    devices = devices or listed
    if device_id is None or route.kind == "CPU":
        return devices[0]
    if not route.id_option and device_id >= len(devices):
        raise DeviceError(f"there is no device {device_id}; the last is {len(devices) - 1}")
    return replace(devices[0 if route.id_option else device_id], id=device_id)


def _built_in(route: Route) -> list[Device]:
    if route.provider == OPENVINO_CPU.provider:
        return [Device(route, name) for name in _openvino_names() if name.startswith(route.kind)]
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return [Device(route, is_emulated=route == QNN and is_x86)]


def _plugged_in(route: Route) -> list[Device]:
    devices = []
    for place, listed in enumerate(plugins.plugin_devices(route)):
        kind = listed.device.type.name
        is_emulated = kind == "CPU" and route.emulator is not None
        if kind == route.kind or is_emulated:
            name = listed.ep_metadata.get("ov_device") or listed.device.metadata.get("Description")
            devices.append(Device(route, name or "", place=place, is_emulated=is_emulated))
    return devices


@cache
def _openvino_names() -> list[str]:
    """Such as CPU, GPU.0 and NPU."""
    try:
        return list(ort.capi._pybind_state.get_available_openvino_device_ids())
    except Exception as error:  # on Windows its libraries are a package of their own
        raise DeviceError(f"its libraries do not load: {error}") from error

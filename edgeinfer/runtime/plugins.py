"""The providers of this process: built into ONNX Runtime, or registered from a plugin package."""

import os
import threading
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import onnxruntime as ort

from edgeinfer.errors import DeviceError
from edgeinfer.runtime.providers import Route, error_text

_registering = threading.Lock()


@cache
def built_in_providers() -> frozenset[str]:
    """Called before any plugin is registered here, since ONNX Runtime then lists those too."""
    plugins = {one.ep_name for one in ort.get_ep_devices() if "library_path" in one.ep_metadata}
    return frozenset(ort.get_available_providers()) - plugins


def has_plugin(route: Route) -> bool:
    return bool(route.plugin and find_spec(route.plugin))


def plugin_devices(route: Route) -> list[Any]:
    """The `OrtEpDevice`s, of every kind, that the route's plugin lists."""
    with _registering:
        if not _listed(route.provider):
            try:
                _register(route.provider, str(route.plugin))
            except Exception as error:  # whatever its import or its library raises
                raise DeviceError(f"its plugin does not load: {error_text(error)}") from error
    return _listed(route.provider)


def identity(route: Route, place: int | None) -> object:
    """Changes with the plugin's release and with the hardware. None for a built-in provider."""
    if place is None:
        return None
    listed = plugin_devices(route)[place]
    # Some plugins report one version for all their releases.
    library = Path(import_module(str(route.plugin)).get_library_path()).stat().st_size
    return listed.ep_metadata.get("version"), library, listed.device.vendor, listed.device.device_id


def silence() -> None:
    """Providers print to standard error through the process's logger, not the session's."""
    ort.set_default_logger_severity(4)


def _listed(provider: str) -> list[Any]:
    return [device for device in ort.get_ep_devices() if device.ep_name == provider]


@cache
def _register(provider: str, module: str) -> None:
    built_in_providers()
    silence()
    # Read once, here. It only adds a device of type CPU to the list, which we take for an emulator.
    os.environ.setdefault("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    ort.register_execution_provider_library(provider, import_module(module).get_library_path())

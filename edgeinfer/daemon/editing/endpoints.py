"""From what was typed on the page to an address and a login that may be used.

A client can name only a URL of the right kind or a camera that is plugged in, and never a file. A
stored password goes only to the scheme, host and port for which it was typed.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from edgeinfer.daemon.settings import Endpoint
from edgeinfer.errors import ConfigError
from edgeinfer.network.address import CAMERA_PROTOCOLS, LONGEST_URL, Address

_MASK = "***"
_VIDEO_DEVICES = Path("/sys/class/video4linux")
_LASTING_NAMES = Path("/dev/v4l/by-id")  # the numbers change as cameras are plugged in

Text = Annotated[str, Meta(max_length=LONGEST_URL)]


class Typed(Struct, kw_only=True):
    """What is None stays as it is stored. An empty user name or password is none."""

    url: Text | None = None
    username: Text | None = None
    password: Text | None = None


def camera_endpoint(typed: Typed, stored: Endpoint | None) -> Endpoint:
    url = (typed.url or "").strip()
    has_stored_device = stored is not None and "://" not in stored.url
    if stored and has_stored_device:
        if url in ("", stored.url):
            return Endpoint(stored.url)
        stored = None
    if url in usb_cameras():
        return Endpoint(url)
    return endpoint(typed, stored, CAMERA_PROTOCOLS)


def endpoint(typed: Typed, stored: Endpoint | None, protocols: Sequence[str]) -> Endpoint:
    """A login within the URL takes the place of any other."""
    before = Address.parse(stored.url, protocols=protocols) if stored else None
    url = (typed.url or "").strip()
    if before and (typed.url is None or url == before.shown):
        address = before
    elif _MASK in url:
        raise ConfigError(f"a secret in the address is hidden as {_MASK}; paste the whole address")
    else:
        address = Address.parse(url, protocols=protocols)

    username, password = address.login or (typed.username, typed.password)
    if address.login:
        username = username or typed.username
        password = password or typed.password
    if stored and username is None:
        username = stored.username
    if stored and stored.password and password is None:
        if str(address) != str(before):
            raise ConfigError("the address has changed, so type the password again")
        password = stored.password
    username = (username or "").strip()
    Address.parse(address.url, username, password, protocols=protocols)  # which checks the login
    return Endpoint(address.url, username or None, password or None)


def usb_cameras() -> dict[str, str]:
    """The name of each that is plugged in, by its device. Only Linux lists them."""
    lasting = {link.resolve().name: str(link) for link in _LASTING_NAMES.glob("*")}
    cameras = {}
    for device in sorted(_VIDEO_DEVICES.glob("video*")):
        with suppress(OSError):
            # A camera's further devices carry metadata, and a board's own are codecs.
            is_first = (device / "index").read_text().strip() == "0"
            is_on_usb = any(part.startswith("usb") for part in device.resolve().parts)
            if is_first and is_on_usb:
                path = lasting.get(device.name, f"/dev/{device.name}")
                cameras[path] = (device / "name").read_text(errors="replace").strip()
    return cameras

"""Adding, trying, changing and removing cameras."""

from msgspec.structs import asdict, replace

import edgeinfer as ei
from edgeinfer.daemon.editing.choices import checked_name
from edgeinfer.daemon.editing.endpoints import Text, Typed, camera_endpoint
from edgeinfer.daemon.editing.revisions import check_revision
from edgeinfer.daemon.merge import camera_config
from edgeinfer.daemon.probe import first_frame
from edgeinfer.daemon.refusals import ConflictError, GoneError, LockedError
from edgeinfer.daemon.renames import Rename
from edgeinfer.daemon.settings import CameraSettings
from edgeinfer.daemon.site import Site
from edgeinfer.daemon.state import CameraState, Setup
from edgeinfer.errors import ConfigError, DeviceError
from edgeinfer.network.address import Address
from edgeinfer.network.tls import parse_fingerprint
from edgeinfer.pipeline.build import live_frames

MOST_CAMERAS = 64  # that are added on the page
SLOWEST_FPS, FASTEST_FPS = 0.01, 60
LONGEST_PATIENCE = 60


class TypedCamera(Typed, kw_only=True):
    fps: float | None = None
    patience: float | None = None  # 0 turns it off
    fingerprint: Text | None = None


async def add_camera(site: Site, name: str, typed: TypedCamera) -> None:
    """It takes over what a camera of that name was taught before it left the config."""
    name = checked_name(name, "camera")
    settings = _settings(typed, stored=None)

    def add(setup: Setup) -> Setup:
        return _put(site, setup, name, replace(setup.of(name), settings=settings))

    await site.change(add)


async def change_camera(
    site: Site, camera: str, revision: str, name: str, typed: TypedCamera
) -> None:
    name = checked_name(name, "camera")

    def change(setup: Setup) -> Setup:
        stored = _stored(site, setup, camera)
        check_revision(camera, stored, revision)
        state = replace(setup.of(camera), settings=_settings(typed, stored))
        if name == camera:
            return setup.with_camera(name, state)
        _check_nothing_is_lost(site, setup, name)
        return _put(site, setup.without_camera(camera), name, state)

    await site.change(change, [Rename(camera, name)] if name != camera else [])


async def remove_camera(site: Site, camera: str, revision: str) -> str:
    """Give the token that undoes it."""
    removed: list[CameraState] = []

    def remove(setup: Setup) -> Setup:
        check_revision(camera, _stored(site, setup, camera), revision)
        removed.append(setup.of(camera))
        return setup.without_camera(camera)

    await site.change(remove)
    [state] = removed

    def put_back(setup: Setup) -> Setup:
        _check_nothing_is_lost(site, setup, camera)
        return _put(site, setup, camera, state)

    return site.undo.offer(lambda: site.change(put_back), state.files)


async def try_camera(site: Site, camera: str | None, typed: TypedCamera) -> ei.Frame:
    """A picture from what was typed, for a new camera or in place of what `camera` has."""
    stored = None if camera is None else _stored(site, site.plan.setup, camera)
    settings = _settings(typed, stored)
    running = site.cameras.runners.get(camera or "")
    rates = {"fps": settings.fps, "patience": settings.patience}
    is_unchanged = stored is not None and settings == replace(stored, **rates)
    if is_unchanged and running and running.state == "online" and running.picture:
        return running.picture  # a device, and many a camera, serves only one reader
    config = camera_config(settings)
    try:
        return await first_frame(live_frames(config.source, config))
    except DeviceError as error:
        raise ConfigError(str(error)) from None


def _settings(typed: TypedCamera, stored: CameraSettings | None) -> CameraSettings:
    settings = CameraSettings(**asdict(camera_endpoint(typed, stored)))
    fps = (stored or settings).fps if typed.fps is None else typed.fps
    if not SLOWEST_FPS <= fps <= FASTEST_FPS:
        raise ConfigError(f"the pictures a second must be from {SLOWEST_FPS} to {FASTEST_FPS}")
    settings = replace(settings, fps=fps, fingerprint=_fingerprint(typed, settings.url, stored))
    settings = replace(settings, patience=_patience(typed, stored))
    config = camera_config(settings)
    live_frames(config.source, config)  # which checks that the settings go together
    return settings


def _patience(typed: TypedCamera, stored: CameraSettings | None) -> float | None:
    if typed.patience is None:
        return stored.patience if stored else None
    if not 0 <= typed.patience <= LONGEST_PATIENCE:
        raise ConfigError(f"the patience must be from 0 to {LONGEST_PATIENCE} seconds")
    return typed.patience or None


def _fingerprint(typed: TypedCamera, url: str, stored: CameraSettings | None) -> str | None:
    """A stored one holds only for the scheme, host and port at which it was trusted."""
    if typed.fingerprint is not None:
        return parse_fingerprint(typed.fingerprint) if typed.fingerprint else None
    if not (stored and stored.fingerprint and "://" in url):
        return None
    is_same_server = str(Address.parse(url)) == str(Address.parse(stored.url))
    return stored.fingerprint if is_same_server else None


def _stored(site: Site, setup: Setup, camera: str) -> CameraSettings:
    if camera in site.config.cameras:
        raise LockedError(f"{camera} is set in the config file; change it there")
    settings = setup.of(camera).settings
    if settings is None:
        raise GoneError.camera(camera)
    return settings


def _put(site: Site, setup: Setup, name: str, state: CameraState) -> Setup:
    if name in site.plan.cameras:
        raise ConflictError(f"there is a camera named {name!r} already")
    if sum(bool(one.settings) for one in setup.cameras.values()) >= MOST_CAMERAS:
        raise ConfigError(f"the page can add {MOST_CAMERAS} cameras; remove one first")
    return setup.with_camera(name, state)


def _check_nothing_is_lost(site: Site, setup: Setup, name: str) -> None:
    if name not in site.plan.cameras and setup.of(name).files:
        raise ConflictError(f"what an earlier camera {name!r} was taught is kept under that name")

"""Takes over `overrides.json` and the `album.json` files of version 0.1.0.

Pictures and models stay where they are. One transaction moves the rest into the store, and only
then are the old files renamed, so it can be stopped at any point and run again.
"""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from edgeinfer import log
from edgeinfer.daemon.state import Alert, CameraState, RegionState, SiteState, Taught, checksum_of
from edgeinfer.pipeline.spec import Edges

_DONE = ("migrated",)  # the key of the digest of the files that were last taken over


class _Region(Struct):
    box: Edges
    model: str


class _Camera(Struct):
    enabled: bool | None = None
    regions: dict[str, _Region] = {}


class _Overrides(Struct):
    version: Literal[1] = 1
    cameras: dict[str, _Camera] = {}


class _Album(Struct):
    camera: str
    region: str
    box: Edges
    version: Literal[1] = 1
    classes: dict[str, tuple[str, ...]] = {}


def migrate(state: SiteState, state_folder: Path) -> None:
    """A file that cannot be read is reported in `state.damage`, and costs no other."""
    cameras = dict(state.cameras)
    digest = hashlib.sha256()
    new_suffixes: dict[Path, str] = {}
    paths = sorted(state_folder.glob("taught/*/*/album.json"))
    paths += state_folder.glob("overrides.json")
    for path in paths:
        try:
            content = path.read_bytes()
            digest.update(content)
            if path.name == "album.json":
                folder = path.parent.relative_to(state_folder).as_posix()
                _add_album(cameras, msgspec.json.decode(content, type=_Album), folder)
            else:
                overrides = msgspec.json.decode(content, type=_Overrides)
                _add_overrides(cameras, overrides, state_folder)
            new_suffixes[path] = ".migrated"
        except OSError as error:  # which may pass, so the file stays for the next start
            state.damage.append(Alert(f"{path}: is left out: {error.strerror}"))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            state.damage.append(Alert(f"{path}: is damaged, and set aside: {error}"))
            new_suffixes[path] = ".damaged"
    if not new_suffixes:
        return
    # Files that could not be renamed must not undo what has been set since.
    if state.store.get(_DONE, str) != digest.hexdigest():
        state.adopt(replace(state.setup, cameras=cameras), also={_DONE: digest.hexdigest()})
    if state.store.is_durable:
        log.info("the state of version 0.1.0 is now in the store", files=len(new_suffixes))
        for path, suffix in new_suffixes.items():
            with suppress(OSError):
                path.replace(f"{path}{suffix}")


def _add_album(cameras: dict[str, CameraState], album: _Album, folder: str) -> None:
    camera = cameras.get(album.camera, CameraState())
    region = camera.regions.get(album.region, RegionState(folder, album.box))
    region = replace(region, folder=folder, box=album.box, classes=album.classes)
    cameras[album.camera] = camera.with_region(album.region, region)


def _add_overrides(
    cameras: dict[str, CameraState], overrides: _Overrides, state_folder: Path
) -> None:
    for name, old in overrides.cameras.items():
        camera = replace(cameras.get(name, CameraState()), enabled=old.enabled)
        for region_name, taught in old.regions.items():
            without_album = RegionState(Path(taught.model).parent.as_posix(), taught.box)
            region = camera.regions.get(region_name, without_album)
            checksum = checksum_of(state_folder / taught.model)
            region = replace(region, taught=Taught(taught.model, taught.box, checksum=checksum))
            camera = camera.with_region(region_name, region)
        cameras[name] = camera

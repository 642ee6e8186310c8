"""Keeps what was taught and switched with its camera and region when the config renames them.

A rename is a name that goes and a new one that comes, with the same source for a camera or the
same box for a region. What cannot be followed is reported.
"""

import hashlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from edgeinfer.daemon.config.schema import CameraConfig
from edgeinfer.daemon.settings import RegionSettings
from edgeinfer.daemon.state import Alert, CameraState, Place
from edgeinfer.network.address import Address

T = TypeVar("T")


class Rename(NamedTuple):
    """Of a region, or without one, of the camera."""

    camera: str
    new_camera: str
    region: str | None = None
    new_region: str | None = None


def renames_between(
    old: Mapping[str, CameraState], new: Mapping[str, CameraState]
) -> Iterator[Rename]:
    """What `follow_config` has renamed. A camera comes before its regions."""
    newcomers = {name: state.source for name, state in new.items() if name not in old}
    for name, before in old.items():
        camera = name if name in new else _take_heir(newcomers, before.source)
        if camera is None:
            continue
        if camera != name:
            yield Rename(name, camera)
        boxes = new[camera].config_boxes
        taken = before.config_boxes.keys() | before.regions.keys()
        new_boxes = {region: box for region, box in boxes.items() if region not in taken}
        for region in before.config_boxes.keys() - boxes.keys():
            heir = _take_heir(new_boxes, before.config_boxes[region])
            if heir:
                yield Rename(camera, camera, region, heir)


def follow_config(
    states: Mapping[str, CameraState], configs: Mapping[str, CameraConfig]
) -> dict[str, CameraState]:
    """`states` under the names that the file's cameras, `configs`, now have."""
    newcomers = {
        name: digest_of(config.source) for name, config in configs.items() if name not in states
    }
    followed = {}
    for name, state in states.items():
        is_the_pages = state.settings is not None and not state.is_in_file
        if name in configs or is_the_pages:
            followed[name] = state
        elif not state.is_empty:
            followed[_take_heir(newcomers, state.source) or name] = state
    for name in configs:
        followed.setdefault(name, CameraState())
    return {name: replace(state, is_in_file=name in configs) for name, state in followed.items()}


def follow_camera(state: CameraState, config: CameraConfig) -> CameraState:
    """`state` with the names that its regions now have, and with the marks for the next rename."""
    newcomers = {
        name: region.box
        for name, region in config.regions.items()
        if name not in state.config_boxes and name not in state.regions
    }
    source = digest_of(config.source)
    regions = {}
    for name, region in state.regions.items():
        if name not in config.regions:
            name = _take_heir(newcomers, region.config_box) or name
        if name in config.regions:
            region = replace(region, config_box=config.regions[name].box)
        elif region.settings:  # which the file no longer overrules
            region = replace(region, config_box=None)
        elif not region.taught:  # so that its examples stay within reach
            region = replace(region, settings=RegionSettings(region.box))
        if region.taught and not region.taught.source:
            region = replace(region, taught=replace(region.taught, source=source))
        if region.files or region.settings:
            regions[name] = region
    boxes = {name: region.box for name, region in config.regions.items()}
    return replace(state, source=source, config_boxes=boxes, regions=regions)


def conflicts(
    states: Mapping[str, CameraState], configs: Mapping[str, CameraConfig]
) -> Iterator[Alert]:
    """Where the config has changed under a taught region."""
    for camera, state in states.items():
        for name, taught in state.taught.items():
            place = Place(camera, name)
            # Names that were swapped look just like addresses that were, so this only tells.
            others = [one for one in configs if states[one].source == taught.source != state.source]
            if camera not in configs:
                text = (
                    f"was taught, but the config has no camera {camera!r}. It follows a camera "
                    "to a new name only if the source stays the same"
                )
            elif others:
                text = (
                    f"was taught on the source that {others[0]!r} has now. If these are other "
                    "cameras, swap the names back. If only their addresses changed, teach it again"
                )
            elif name not in configs[camera].regions and state.regions[name].config_box:
                text = (
                    "has left the config, and is still watched since it was taught. Teaching "
                    "follows a region to a new name only if the box stays the same"
                )
            elif configs[camera].regions.get(name, taught).box != taught.box:
                text = "has a new box since it was taught. Add examples and teach it again"
            else:
                continue
            yield Alert(f"{place}: {text}", place)


def _take_heir(newcomers: dict[str, T], mark: T | None) -> str | None:
    """The one new name that has this source or box. It is then no newcomer any more."""
    heirs = [name for name, own_mark in newcomers.items() if own_mark == mark]
    if len(heirs) != 1:
        return None
    del newcomers[heirs[0]]
    return heirs[0]


def digest_of(source: str | int) -> str:
    """The same after a change of password."""
    shown = Address.parse(str(source)).shown if "://" in str(source) else source
    return hashlib.sha256(ascii(shown).encode()).hexdigest()[:16]

"""What a region's model sees at present."""

from dataclasses import replace

from edgeinfer.daemon.page.requests import runner_of
from edgeinfer.daemon.refusals import GoneError
from edgeinfer.daemon.site import Site
from edgeinfer.vision import Box, Frame
from edgeinfer.vision.origin import WHOLE


def region_view(site: Site, camera: str, region: str | None) -> Frame:
    """The region's part of the camera's latest picture, however old that is."""
    runner = runner_of(site, camera)
    box = None if region is None else site.plan.cameras[camera].boxes.get(region)
    if region is not None and box is None:
        raise GoneError(f"{camera} has no region {region[:200]!r}; it was renamed or removed")
    if runner.picture is None:
        raise GoneError(f"{camera} has no picture yet")
    origin = replace(runner.picture.origin, region=region)
    return replace(runner.picture, origin=origin, box=Box(*box) if box else WHOLE)


def visitor_view(site: Site, camera: str, region: str | None) -> Frame | None:
    """The largest thing that is found in the region now, as its classifier gets it."""
    sighting = runner_of(site, camera).sightings.get(region)
    return sighting.crop_of_largest() if sighting else None

"""Drawing, changing and deleting regions and areas to ignore."""

from collections.abc import Callable

from msgspec.structs import replace

from edgeinfer.daemon.camera_plan import CameraPlan
from edgeinfer.daemon.editing.choices import checked_name, model_choices
from edgeinfer.daemon.editing.revisions import check_revision
from edgeinfer.daemon.overlay import watches_whole
from edgeinfer.daemon.refusals import ConflictError, GoneError, LockedError
from edgeinfer.daemon.renames import Rename
from edgeinfer.daemon.settings import RegionSettings
from edgeinfer.daemon.site import Site
from edgeinfer.daemon.state import CameraState, RegionState, Setup
from edgeinfer.errors import ConfigError
from edgeinfer.pipeline.spec import MOTION

MOST_REGIONS = 32  # that are drawn on one camera
SMALLEST_SIDE = 0.005

Regions = dict[str, RegionState]


async def add_region(site: Site, camera: str, name: str, settings: RegionSettings) -> None:
    settings = _checked(site, settings)
    await _put(site, camera, name, replace(RegionState.new(settings.box), settings=settings))


async def change_region(
    site: Site, camera: str, region: str, revision: str, name: str, settings: RegionSettings
) -> None:
    """Its examples and its model stay with it."""
    name = checked_name(name, "region")
    settings = _checked(site, settings)

    def change(plan: CameraPlan, regions: Regions) -> None:
        _check_drawn(plan, region, revision)
        if name != region:
            _check_free(plan, name)
        regions[name] = replace(regions.pop(region), settings=settings, config_box=None)

    renames = [Rename(camera, camera, region, name)] if name != region else []
    await _edit(site, camera, change, renames)


async def delete_region(site: Site, camera: str, region: str, revision: str) -> str:
    """Give the token that undoes it."""
    deleted: list[RegionState] = []

    def delete(plan: CameraPlan, regions: Regions) -> None:
        _check_drawn(plan, region, revision)
        deleted.append(replace(regions.pop(region), settings=plan.drawn[region], config_box=None))

    await _edit(site, camera, delete)
    [state] = deleted
    return site.undo.offer(lambda: _put(site, camera, region, state), state.files)


async def watch_whole(site: Site, camera: str, is_wanted: bool) -> None:
    def change(state: CameraState) -> CameraState:
        _plan_of(site, camera)
        return _with_whole(site.plan.as_written[camera], state, is_wanted)

    await site.change_camera(camera, change)


async def _put(site: Site, camera: str, name: str, region: RegionState) -> None:
    name = checked_name(name, "region")

    def put(plan: CameraPlan, regions: Regions) -> None:
        _check_free(plan, name)
        if len(plan.drawn) >= MOST_REGIONS:
            raise ConfigError(f"a camera can have {MOST_REGIONS} regions; delete one first")
        regions[name] = region

    await _edit(site, camera, put)


async def _edit(
    site: Site,
    camera: str,
    edit: Callable[[CameraPlan, Regions], None],
    renames: list[Rename] | None = None,
) -> None:
    """Whether the whole picture is watched stays as it was."""

    def change(setup: Setup) -> Setup:
        plan = _plan_of(site, camera)
        regions = dict(setup.of(camera).regions)
        edit(plan, regions)
        state = replace(setup.of(camera), regions=regions)
        state = _with_whole(site.plan.as_written[camera], state, plan.watches_whole)
        return setup.with_camera(camera, state)

    await site.change(change, renames or [])


def _with_whole(written: CameraPlan, state: CameraState, is_wanted: bool) -> CameraState:
    """It is left to the config where that gives the same."""
    state = replace(state, watches_whole=None)
    if watches_whole(written, state) == is_wanted:
        return state
    return replace(state, watches_whole=is_wanted)


def _plan_of(site: Site, camera: str) -> CameraPlan:
    plan = site.plan.cameras.get(camera)
    if plan is None:
        raise GoneError.camera(camera)
    if plan.config.steps:
        raise LockedError(f"{camera} has its own steps, so its regions are set in the config file")
    return plan


def _check_drawn(plan: CameraPlan, region: str, revision: str) -> None:
    if region not in plan.boxes:
        raise GoneError(f"{plan.name} has no region {region[:200]!r}; it was renamed or deleted")
    if region not in plan.drawn:
        raise LockedError(f"{region} is set in the config file; change it there")
    check_revision(region, plan.drawn[region], revision)


def _check_free(plan: CameraPlan, name: str) -> None:
    if name in plan.boxes:
        raise ConflictError(f"{plan.name} has a region named {name!r} already")


def _checked(site: Site, settings: RegionSettings) -> RegionSettings:
    """Without what its job does not use."""
    left, top, right, bottom = settings.box
    if not all(0 <= edge <= 1 for edge in settings.box):
        raise ConfigError("edges are fractions of the picture, from 0 to 1, and not pixels")
    if min(right - left, bottom - top) < SMALLEST_SIDE:
        raise ConfigError("the left edge must lie left of the right, and the top above the bottom")
    job = settings.job
    model = settings.model if job in ("model", "visitors") else None
    finder = settings.finder if job == "visitors" else None
    on = settings.on if job in ("state", "model") else None
    choices = model_choices(site)
    if model and model not in choices:
        raise ConfigError(f"there is no model {model[:200]!r}; models are listed in the config")
    if finder and finder != MOTION and choices.get(finder) != "detector":
        raise ConfigError(f"there is no detector {finder[:200]!r}; models are listed in the config")
    on = checked_name(on, "class") if on else None
    return RegionSettings(settings.box, job, model or None, finder or None, on)

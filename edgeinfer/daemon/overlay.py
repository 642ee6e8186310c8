"""Lays what was set on the page over a camera's plan."""

from collections.abc import Callable
from dataclasses import replace

from edgeinfer.daemon.camera_plan import CameraPlan
from edgeinfer.daemon.config.schema import RegionConfig
from edgeinfer.daemon.models import ServedModel, TaughtModels
from edgeinfer.daemon.settings import Job, RegionSettings
from edgeinfer.daemon.state import CameraState
from edgeinfer.errors import EdgeInferError
from edgeinfer.pipeline.spec import MOTION, detector_in

FindModel = Callable[[str], ServedModel]


def overlay(
    written: CameraPlan, state: CameraState, taught_models: TaughtModels, find_model: FindModel
) -> CameraPlan:
    """`written` with the camera's switch, its drawn regions and its teaching.

    A region whose model does not load is set aside. It still has a picture, from which it can be
    taught again, but no other model's labels go out in its name.
    """
    config = written.config
    drawn = _drawn_regions(written, state)
    regions = dict(config.regions)
    models = dict(written.models)
    detectors = dict(written.detectors)
    set_aside = {}
    for name in [*config.regions, *drawn]:
        settings = drawn.get(name)
        taught = state.taught.get(name)
        if settings and (settings.job == "ignore" or (settings.job == "state" and not taught)):
            continue
        try:
            if taught and not (settings and settings.job == "model"):
                models[name] = taught_models.load(taught)
            elif settings and settings.model:
                models[name] = find_model(settings.model)
            if settings:
                model = models.get(name, models[None])
                regions[name] = _region_config(settings, model, config.find)
                detector = detector_in(regions[name].find)
                if detector and detector not in detectors:
                    detectors[detector] = find_model(detector)
        except EdgeInferError as error:
            set_aside[name] = str(error)
            if settings:
                regions[name] = RegionConfig(box=settings.box, find="")

    ignore = config.ignore + tuple(one.box for one in drawn.values() if one.job == "ignore")
    enabled = config.enabled if state.enabled is None else state.enabled
    return replace(
        written,
        config=replace(config, enabled=enabled, regions=regions, ignore=ignore),
        models=models,
        detectors=detectors,
        watches_whole=watches_whole(written, state),
        set_aside=set_aside,
        drawn=drawn,
    )


def watches_whole(written: CameraPlan, state: CameraState) -> bool:
    if state.watches_whole is not None:
        return state.watches_whole
    # A taught region that nobody drew was the config's, or was taught when regions still took the
    # whole picture's place.
    has_undrawn_region = any(
        region.taught and not region.settings and name not in written.config.regions
        for name, region in state.regions.items()
    )
    return written.watches_whole and not has_undrawn_region


def _drawn_regions(written: CameraPlan, state: CameraState) -> dict[str, RegionSettings]:
    drawn = {}
    for name, region in sorted(state.regions.items()):
        if name in written.config.regions:
            continue
        if region.settings:
            drawn[name] = region.settings
        elif region.taught:
            job: Job = "visitors" if written.config.find else "state"
            drawn[name] = RegionSettings(region.taught.box, job)
    return drawn


def _region_config(
    settings: RegionSettings, model: ServedModel, cameras_find: str | None
) -> RegionConfig:
    if settings.job == "visitors" and not model.is_detector:
        return RegionConfig(box=settings.box, find=settings.finder or cameras_find or MOTION)
    # Teaching again may have ended the class, which must not stop the region.
    has_on = not model.is_detector and settings.on in model.image_model.labels
    return RegionConfig(box=settings.box, find="", on=settings.on if has_on else None)

"""What the page shows of the present: every camera and region, as the sinks have them."""

import time
from dataclasses import asdict, astuple
from typing import Any

import msgspec
from anyio import CapacityLimiter, to_thread
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from edgeinfer import vision
from edgeinfer.daemon.api.replies import json_reply
from edgeinfer.daemon.camera_plan import CameraPlan
from edgeinfer.daemon.editing.choices import model_choices
from edgeinfer.daemon.editing.revisions import revision_of
from edgeinfer.daemon.page.requests import read
from edgeinfer.daemon.page.views import region_view, visitor_view
from edgeinfer.daemon.runner import CameraRunner
from edgeinfer.daemon.site import Site
from edgeinfer.daemon.status import alert_fields
from edgeinfer.pipeline.spec import MOTION
from edgeinfer.sources.running_decoders import hint_for
from edgeinfer.vision import Box, Frame, Guess
from edgeinfer.vision.jpeg import to_jpeg
from edgeinfer.vision.origin import WHOLE

Fields = dict[str, Any]

_LARGEST_VIEW = 640, 640


class _View(msgspec.Struct):
    camera: str
    region: str | None = None


def routes(site: Site) -> list[Route]:
    encoder = CapacityLimiter(1)

    async def overview(request: Request) -> Response:
        return json_reply(_site(site, request.query_params.get("camera")))

    async def view(request: Request) -> Response:
        """The model's input, as a picture."""
        asked = await read(request, _View)
        frame = region_view(site, asked.camera, asked.region)
        frame = visitor_view(site, asked.camera, asked.region) or frame
        plan = site.plan.cameras[asked.camera]
        model = plan.model_of(asked.region)

        def render() -> bytes:
            if model.is_detector or asked.region not in plan.regions:
                return to_jpeg(frame, _LARGEST_VIEW)
            geometry = model.classifier.spec.geometry
            return to_jpeg(Frame.of(vision.preprocess(frame, geometry)), _LARGEST_VIEW)

        jpeg = await to_thread.run_sync(render, limiter=encoder)
        return Response(jpeg, media_type="image/jpeg")

    return [Route("/page/site", overview), Route("/page/view", view)]


def _site(site: Site, only: str | None) -> Fields:
    sinks = {name: plan.sink.counts() for name, plan in site.cameras.sinks.plans.items()}
    runners = site.cameras.runners
    return {
        "name": site.config.name,
        "ready": site.is_ready,
        "problem": site.problem,
        "locked": site.config.page.locked,
        "now": time.time(),
        "alerts": [alert_fields(alert) for alert in site.alerts],
        "sinks": [{"name": name} | asdict(counts) for name, counts in sinks.items()],
        "models": [{"name": name, "kind": kind} for name, kind in model_choices(site).items()],
        "cameras": [
            _camera(site, runners[name])
            for name in site.plan.camera_names
            if only in (None, name) and name in runners
        ],
    }


def _camera(site: Site, runner: CameraRunner) -> Fields:
    plan = site.plan.cameras[runner.name]
    regions: list[str | None] = [None] if plan.watches_whole else []
    regions += plan.boxes
    if plan.config.steps:  # which may make regions of their own
        regions += [region for region in runner.latest if region not in regions]
    captured_at = runner.picture.captured_at if runner.picture else None
    cause = runner.status.cause if runner.status else None
    return {
        "name": runner.name,
        "from_file": runner.name in site.config.cameras,
        "state": runner.state,
        "cause": cause or runner.error,
        "hint": hint_for(runner.name),
        "own_steps": bool(plan.config.steps),
        "picture_age": None if captured_at is None else max(0, time.time() - captured_at),
        "is_folder": plan.is_folder,
        "watches_whole": plan.watches_whole,
        "places": [_set_up(site, plan, region) | _present(runner, region) for region in regions],
    }


def _set_up(site: Site, plan: CameraPlan, region: str | None) -> Fields:
    drawn = plan.drawn.get(region) if region else None
    is_watched = region in plan.regions or region not in plan.drawn
    has_model = is_watched and region not in plan.set_aside
    is_teachable = plan.is_teachable(region)
    is_taught = is_teachable and region in site.state.of(plan.name).taught
    model = plan.model_of(region)
    job = plan.job_of(region)
    find = plan.find_of(region) if job == "visitors" else None
    detector = plan.detectors.get(find or "")
    finder = detector.name if detector else find and MOTION
    on = plan.on_label(region) if region in plan.regions else None
    return {
        "name": region,
        "box": plan.boxes.get(region or "") or _edges(WHOLE),
        "from_file": not drawn and plan.name in site.config.cameras,
        "revision": revision_of(drawn),
        "job": "state" if is_taught and job == "model" else job,
        "model": model.name if has_model and not is_taught else drawn and drawn.model,
        "finder": finder,
        "on": drawn.on if drawn else on,
        "watched": is_watched,
        "taught": is_taught,
        "teachable": is_teachable,
        "classes": model.image_model.labels if is_taught and has_model else [],
        "trouble": plan.set_aside.get(region or ""),
    }


def _present(runner: CameraRunner, region: str | None) -> Fields:
    """A last result that has expired, or whose camera is away, is not the present."""
    event = runner.event_of(region)
    presence = runner.presence_of(region)
    told = event or presence
    result = runner.latest.get(region)
    sighting = runner.sightings.get(region)
    top = event.top if event and runner.plan.config.steps else ()
    min_score = runner.plan.min_score_of(region)
    things = []
    if runner.state == "online":
        if result and time.monotonic() < result.origin.valid_until:
            top = result.top
        if sighting and sighting.is_fresh:
            things = sighting.things
    return {
        "label": event.label if event else None,
        "present": presence.count if presence else None,
        "since": told.origin.captured_at if told else None,
        "top": _guesses(top),
        "things": [_thing(thing.box, thing.top, min_score) for thing in things],
    }


def _thing(box: Box, top: tuple[Guess, ...], min_score: float) -> Fields:
    is_unknown = bool(top) and top[0].score < min_score
    return {"box": _edges(box), "top": _guesses(top), "is_unknown": is_unknown}


def _edges(box: Box) -> list[float]:
    return [float(edge) for edge in astuple(box)]


def _guesses(top: tuple[Guess, ...]) -> list[Fields]:
    return [{"label": guess.label, "score": guess.score} for guess in top]

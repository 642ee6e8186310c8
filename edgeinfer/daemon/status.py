"""The site as plain data."""

from dataclasses import asdict
from typing import Any

from edgeinfer.daemon.models import ServedModel
from edgeinfer.daemon.runner import CameraRunner
from edgeinfer.daemon.site import Site
from edgeinfer.daemon.state import Alert
from edgeinfer.sources.running_decoders import decoder_of, hint_for


def status_of(site: Site) -> dict[str, Any]:
    sinks = site.cameras.sinks.plans
    return {
        "name": site.config.name,
        "ready": site.is_ready,
        "problem": site.problem,
        "alerts": [alert_fields(alert) for alert in site.alerts],
        "models": {name: _model(model) for name, model in site.models.items()},
        "cameras": {name: _camera(camera) for name, camera in site.cameras.runners.items()},
        "sinks": {name: asdict(plan.sink.counts()) for name, plan in sinks.items()},
    }


def alert_fields(alert: Alert) -> dict[str, str]:
    return {"text": alert.text} | (alert.place._asdict() if alert.place else {})


def _model(model: ServedModel) -> dict[str, Any]:
    predictor = model.predictor
    takes_images = model.is_classifier or model.is_detector
    return {
        "classifier": model.is_classifier,
        "detector": model.is_detector,
        "labels": len(model.image_model.labels) if takes_images else 0,
        "device": str(predictor.device),
        "provider": predictor.provider,
        "health": predictor.health,
    }


def _camera(camera: CameraRunner) -> dict[str, Any]:
    plan = camera.plan
    return {
        "state": camera.state,
        "cause": camera.status.cause if camera.status else None,
        "error": camera.error,
        "decoder": decoder_of(camera.name),
        "hint": hint_for(camera.name),
        "fps": plan.config.fps,
        "patience": plan.config.patience,
        "model": plan.model_of(None).name,
        "label": camera.label_of(None),
        "finds": any(map(plan.has_visits, plan.regions)),
        "present": camera.count_of(None),
        "result_age": camera.result_age,
        "results": camera.results,
        "reused": camera.reused,
        "visits": camera.visits,
        "reconnects": camera.reconnects,
        "restarts": camera.restarts,
        "regions": {
            name: {
                "box": region.box,
                "model": None if name in plan.set_aside else plan.model_of(name).name,
                "label": camera.label_of(name),
                "present": camera.count_of(name),
            }
            for name, region in plan.config.regions.items()
        },
        "stages": [asdict(stage) for stage in camera.stats],
    }

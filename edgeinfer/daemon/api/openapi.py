"""The API's description, in OpenAPI 3.1."""

import re
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import msgspec

from edgeinfer.daemon.api.access import HEALTH_ROUTES
from edgeinfer.daemon.api.history import FILTERS, LARGEST_PAGE, PAGE
from edgeinfer.daemon.api.inference import JSON_LENGTH
from edgeinfer.daemon.api.wire import InferenceRequest

Schema = dict[str, Any]

_JSON, _BYTES = "application/json", "application/octet-stream"
_TEXT, _NUMBER, _BOOLEAN = {"type": "string"}, {"type": "number"}, {"type": "boolean"}
_COUNT, _FILE = {"type": "integer", "minimum": 1}, {"type": "string", "format": "binary"}


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def describe() -> Schema:
    [inference], schemas = msgspec.json.schema_components(
        [InferenceRequest], ref_template="#/components/schemas/{name}"
    )
    paths: Schema = {}

    def add(
        route: str,
        summary: str,
        gives: Mapping[str, Schema],
        takes: Mapping[str, Schema] = {},
        query: Mapping[str, Schema] = {},
        headers: Mapping[str, Schema] = {},
    ) -> None:
        method, path = route.split()
        in_path = dict.fromkeys(re.findall(r"{(\w+)}", path), _TEXT)
        operation = {
            "summary": summary,
            "parameters": [
                {"name": name, "in": place, "required": place == "path", "schema": schema}
                for place, named in (("path", in_path), ("query", query), ("header", headers))
                for name, schema in named.items()
            ],
            "responses": {
                "200": {"description": "Success", "content": _content(gives)},
                "default": {"$ref": "#/components/responses/Error"},
            },
        }
        if takes:
            operation["requestBody"] = {"required": True, "content": _content(takes)}
        if path in HEALTH_ROUTES:
            operation["security"] = []
        paths[path] = {method.lower(): operation}

    guess = _object(index={"type": "integer"}, label=_TEXT, score=_NUMBER, box=_list(_NUMBER))
    add(
        "POST /v1/classify",
        "The best classes of an image, or a detector's finds with their boxes",
        {_JSON: _object(source=_TEXT, top=_list(guess), model=_TEXT)},
        {_BYTES: _FILE, "multipart/form-data": _object(image=_FILE)},
        {"model": _TEXT, "top": _COUNT},
    )
    parts = {name: _object() for name in ("models", "cameras", "sinks")}
    problem = {"type": ["string", "null"]}
    alerts = _list(_object(text=_TEXT, camera=_TEXT, region=_TEXT))
    status = _object(name=_TEXT, ready=_BOOLEAN, problem=problem, alerts=alerts, **parts)
    add("GET /v1/status", "The state of the models, cameras and sinks", {_JSON: status})
    filters = {name: _list(_TEXT) for name in ("type", "camera", "region")}
    add(
        "GET /v1/events",
        "Results, events, visits and status",
        {"text/event-stream": _TEXT},
        query=filters,
    )
    time = {"type": "string", "format": "date-time"}
    picture = _object(url=_TEXT, thumbnail=_TEXT, box=_list(_NUMBER))
    names = dict.fromkeys(["id", "camera", "source", "region", "label"], _TEXT)
    of_events = {"previous": _TEXT, "changed_from": _TEXT, "first": _BOOLEAN}
    of_visits = {"duration": _NUMBER, "box": _list(_NUMBER)}
    record = _object(
        **names,
        **of_events,
        **of_visits,
        time=time,
        score=_NUMBER,
        top=_list(guess),
        picture=picture,
    )
    wanted: dict[str, Schema] = dict.fromkeys(FILTERS, _TEXT)
    wanted |= {"whole": {"type": "boolean", "const": True}, "after": time}
    add(
        "GET /v1/history",
        "Past events and visits, newest first. `before` takes a time, or the `next` of a page",
        {_JSON: _object(events=_list(record), next={"type": ["string", "null"]})},
        query=wanted | {"limit": _COUNT | {"maximum": LARGEST_PAGE, "default": PAGE}},
    )
    add("GET /v1/history.csv", "The same as one table", {"text/csv": _TEXT}, query=wanted)
    add("GET /v1/history/{id}/picture", "An event's whole picture", {"image/jpeg": _FILE})
    add("GET /v1/history/{id}/thumbnail", "A small picture of its box", {"image/jpeg": _FILE})
    camera = "/v1/cameras/{name}"
    switch = {_JSON: _BOOLEAN}
    add(f"GET {camera}/frame", "The latest frame", {"image/jpeg": _FILE}, query={"width": _COUNT})
    add(f"PUT {camera}/enabled", "Switch a camera on or off", switch, switch)
    add("GET /metrics", "Metrics for Prometheus", {"text/plain": _TEXT})
    add("GET /openapi.json", "This description", {_JSON: _object()})
    add("GET /v2/health/live", "503 if a step has hung", {_JSON: _object(live=_BOOLEAN)})
    add("GET /v2/health/ready", "503 if not serving", {_JSON: _object(ready=_BOOLEAN)})
    server = _object(name=_TEXT, version=_TEXT, extensions=_list(_TEXT))
    add("GET /v2", "The server's metadata", {_JSON: server})
    tensor = {"name": _TEXT, "datatype": _TEXT, "shape": _list({"type": "integer"})}
    declared = _list(_object(**tensor))
    metadata = _object(name=_TEXT, platform=_TEXT, inputs=declared, outputs=declared)
    answer = _object(model_name=_TEXT, id=_TEXT, outputs=_list(_object(**tensor, data=_list({}))))
    for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        add(f"GET {model}", "A model's tensors", {_JSON: metadata})
        add(f"GET {model}/ready", "503 if it fails", {_JSON: _object(name=_TEXT, ready=_BOOLEAN)})
        add(f"GET {model}/config", "A model's tensors, in Triton's form", {_JSON: _object()})
        add(
            f"POST {model}/infer",
            "Run a model on tensors",
            {_JSON: answer, _BYTES: _FILE},
            {_JSON: inference, _BYTES: _FILE},
            headers={JSON_LENGTH: _COUNT},
        )
    error = {"description": "What went wrong", "content": _content({_JSON: _object(error=_TEXT)})}
    return {
        "openapi": "3.1.0",
        "info": {"title": "edgeinfer", "version": version("edgeinfer")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": {"Error": error},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _content(schemas: Mapping[str, Schema]) -> Schema:
    return {media_type: {"schema": schema} for media_type, schema in schemas.items()}

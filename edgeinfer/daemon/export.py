"""The whole site as a config file, without its secrets."""

import json
import re
from collections.abc import Iterator
from dataclasses import MISSING, Field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import tomli_w

from edgeinfer.daemon.build import SitePlan
from edgeinfer.daemon.camera_plan import CameraPlan
from edgeinfer.daemon.config.schema import CONFIG_VERSION, CameraConfig
from edgeinfer.daemon.merge import with_page_sinks
from edgeinfer.network.address import CAMERA_PROTOCOLS, Address

Table = dict[str, Any]


def export(plan: SitePlan) -> str:
    """A daemon that starts with this file and the same state folder runs the same site."""
    cameras = {name: _camera(plan, camera) for name, camera in plan.cameras.items()}
    config = replace(with_page_sinks(plan.config, plan.setup), cameras=cameras)
    if not (config.models or plan.config.cameras):  # the default one, which cameras would end
        config = replace(config, models=tuple(model.config for model in plan.models.values()))
    document = {"version": CONFIG_VERSION, "name": config.name, **_plain(config)}
    document.setdefault("server", {})["state"] = str(config.server.state.absolute())

    secrets = _Secrets()
    for name, camera in document.get("cameras", {}).items():
        secrets.take_from(camera, "source", name)
    if "mqtt" in document:
        secrets.take_from(document["mqtt"], "url", "mqtt")
    for name, webhook in document.get("webhooks", {}).items():
        secrets.hide(webhook, "url", name)  # whose path is often its only key
        for header in webhook.get("headers", {}):
            secrets.hide(webhook["headers"], header, name)

    notes = list(_notes_on_teaching(plan))
    if secrets.variables:
        notes.append("Secrets are left out. Set these environment variables:")
        notes += [f"  {variable}" for variable in secrets.variables]
    return "".join(f"# {note}\n" for note in notes) + tomli_w.dumps(document)


def _camera(site: SitePlan, camera: CameraPlan) -> CameraConfig:
    config = camera.config
    if not camera.regions:  # the file cannot say so, and would watch the whole picture
        return replace(config, ignore=(), enabled=False)
    regions = dict(config.regions)
    for name in regions.keys() & camera.drawn.keys():
        find = regions[name].find or ("" if config.find else None)
        regions[name] = replace(regions[name], model=camera.drawn[name].model, find=find)
    finds_things = any(map(camera.has_visits, camera.regions))
    model = config.model
    if camera.name not in site.config.cameras and site.config.models:
        model = camera.models[None].config.model
    return replace(
        config,
        model=model,
        regions=regions,
        whole=camera.watches_whole and bool(regions),
        ignore=config.ignore if finds_things else (),
    )


def _notes_on_teaching(plan: SitePlan) -> Iterator[str]:
    """As JSON, a name cannot break out of its comment."""
    state_folder = plan.config.server.state.absolute()
    lines = [
        f"  {json.dumps(f'{name}/{region}')}: {json.dumps(str(state_folder / taught.model))}"
        for name, camera in plan.cameras.items()
        for region, taught in plan.setup.of(name).taught.items()
        if region in camera.regions
    ]
    if lines:
        yield "Taught models stay in the state folder. To use one without that folder, copy it,"
        yield "and name the copy as its region's model:"
        yield from lines


class _Secrets:
    """Puts an environment variable in the place of each."""

    def __init__(self) -> None:
        self.variables: list[str] = []

    def take_from(self, table: Table, url_key: str, owner: str) -> None:
        if "password" in table:
            self.hide(table, "password", owner)
        for option in table.get("options", {}):
            if re.search("pass|secret|key$|token|auth|header", option, re.IGNORECASE):
                table["options"][option] = "***"
        if "://" in str(table[url_key]):
            address = Address.parse(table[url_key], protocols=[*CAMERA_PROTOCOLS, "mqtt"])
            if address.login or address.shown != address.url:
                self.hide(table, url_key, owner)

    def hide(self, table: Table, key: str, owner: str) -> None:
        wanted = re.sub("[^A-Z0-9]+", "_", f"EDGEINFER_{owner}_{key}".upper())
        variable = wanted
        if variable in self.variables:
            variable = f"{wanted}_{len(self.variables)}"
        self.variables.append(variable)
        table[key] = {"env": variable}


def _plain(value: Any) -> Any:
    """As TOML data, without the keys that have their default."""
    if is_dataclass(value):
        given = [one for one in fields(value) if getattr(value, one.name) != _default_of(one)]
        return {one.name: _plain(getattr(value, one.name)) for one in given}
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(each) for each in value]
    return str(value.absolute()) if isinstance(value, Path) else value


def _default_of(field: Field[Any]) -> object:
    return field.default if field.default_factory is MISSING else field.default_factory()

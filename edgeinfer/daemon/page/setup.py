"""The routes by which the page sets up cameras and sinks. No password is ever sent back."""

from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import msgspec
from anyio import CapacityLimiter, to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from edgeinfer.daemon.api.limits import busy
from edgeinfer.daemon.api.replies import json_reply
from edgeinfer.daemon.config.schema import CameraConfig, MqttConfig, WebhookConfig
from edgeinfer.daemon.editing import cameras, sinks
from edgeinfer.daemon.editing.cameras import TypedCamera
from edgeinfer.daemon.editing.endpoints import usb_cameras
from edgeinfer.daemon.editing.revisions import revision_of
from edgeinfer.daemon.editing.sinks import Kind, TypedSink, kind_of
from edgeinfer.daemon.export import export
from edgeinfer.daemon.merge import file_sinks, sink_address, with_page_sinks
from edgeinfer.daemon.page.requests import read
from edgeinfer.daemon.probe import is_large
from edgeinfer.daemon.settings import WEBHOOK
from edgeinfer.daemon.site import Site
from edgeinfer.network.address import Address
from edgeinfer.sinks.base import Counts
from edgeinfer.vision.jpeg import to_jpeg

MOST_TRIES = 4  # of cameras and sinks at once
_PREVIEW_SIZE = 960, 960


class _TriedCamera(TypedCamera, kw_only=True):
    camera: str | None = None


class _NewCamera(TypedCamera, kw_only=True):
    name: str


class _ChangedCamera(_NewCamera, kw_only=True):
    camera: str
    revision: str


class _Camera(msgspec.Struct):
    camera: str
    revision: str


class _NewSink(TypedSink, kw_only=True):
    kind: Kind


class _TriedSink(_NewSink, kw_only=True):
    sink: str | None = None


class _Sink(TypedSink, kw_only=True):
    sink: str
    revision: str


def routes(site: Site) -> list[Route]:
    setup = _Setup(site)
    return [
        Route("/page/settings", setup.settings),
        Route("/page/export", setup.export),
        Route("/page/probe", setup.try_camera, methods=["POST"]),
        Route("/page/cameras", setup.add_camera, methods=["POST"]),
        Route("/page/cameras", setup.change_camera, methods=["PUT"]),
        Route("/page/cameras", setup.remove_camera, methods=["DELETE"]),
        Route("/page/sinks/test", setup.try_sink, methods=["POST"]),
        Route("/page/sinks", setup.add_sink, methods=["POST"]),
        Route("/page/sinks", setup.change_sink, methods=["PUT"]),
        Route("/page/sinks", setup.remove_sink, methods=["DELETE"]),
    ]


class _Setup:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._tries = CapacityLimiter(MOST_TRIES)

    async def settings(self, _: Request) -> Response:
        self._check_loaded()
        site = self._site
        devices = await to_thread.run_sync(usb_cameras)
        all_sinks = file_sinks(with_page_sinks(site.config, site.plan.setup))
        configs = site.plan.written_configs
        return json_reply(
            {
                "locked": site.config.page.locked,
                "config_file": site.files.path and str(site.files.path.absolute()),
                "devices": [{"url": url, "name": name} for url, name in devices.items()],
                "cameras": [_camera(site, name, configs[name]) for name in site.plan.camera_names],
                "sinks": [_sink(site, key, config) for key, config in all_sinks.items()],
            }
        )

    async def export(self, _: Request) -> Response:
        self._check_loaded()
        text = await to_thread.run_sync(export, self._site.plan)
        headers = {"Content-Disposition": 'attachment; filename="edgeinfer.toml"'}
        return Response(text.encode(errors="replace"), 200, headers, "application/toml")

    async def try_camera(self, request: Request) -> Response:
        asked = await read(request, _TriedCamera)
        async with self._one_try():
            frame = await cameras.try_camera(self._site, asked.camera, asked)
            jpeg = await to_thread.run_sync(to_jpeg, frame, _PREVIEW_SIZE)
        width, height = frame.picture.size
        return json_reply(
            {
                "width": width,
                "height": height,
                "is_large": is_large((width, height)),
                "picture": f"data:image/jpeg;base64,{b64encode(jpeg).decode()}",
            }
        )

    async def add_camera(self, request: Request) -> Response:
        asked = await read(request, _NewCamera)
        await cameras.add_camera(self._site, asked.name, asked)
        return json_reply({"name": asked.name.strip()}, 201)

    async def change_camera(self, request: Request) -> Response:
        asked = await read(request, _ChangedCamera)
        await cameras.change_camera(self._site, asked.camera, asked.revision, asked.name, asked)
        return json_reply({"name": asked.name.strip()})

    async def remove_camera(self, request: Request) -> Response:
        asked = await read(request, _Camera)
        token = await cameras.remove_camera(self._site, asked.camera, asked.revision)
        return json_reply({"undo": token})

    async def try_sink(self, request: Request) -> Response:
        asked = await read(request, _TriedSink)
        async with self._one_try():
            await sinks.try_sink(self._site, asked.kind, asked.sink, asked)
        return json_reply({})

    async def add_sink(self, request: Request) -> Response:
        asked = await read(request, _NewSink)
        await sinks.add_sink(self._site, asked.kind, asked)
        return json_reply({}, 201)

    async def change_sink(self, request: Request) -> Response:
        asked = await read(request, _Sink)
        await sinks.change_sink(self._site, asked.sink, asked.revision, asked)
        return json_reply({})

    async def remove_sink(self, request: Request) -> Response:
        asked = await read(request, _Sink)
        return json_reply({"undo": await sinks.remove_sink(self._site, asked.sink, asked.revision)})

    def _check_loaded(self) -> None:
        """Until its models are loaded, any site would pass for an empty one."""
        if not self._site.models:
            raise HTTPException(503, "the daemon is starting")

    @asynccontextmanager
    async def _one_try(self) -> AsyncIterator[None]:
        if not self._tries.available_tokens:
            raise busy(f"{MOST_TRIES} addresses are being tried")
        async with self._tries:
            yield


def _camera(site: Site, name: str, config: CameraConfig) -> dict[str, Any]:
    url = str(config.source)
    login = None
    if "://" in url:
        address = Address.parse(url, config.username, config.password)
        url = address.shown
        login = address.login
    return _login_fields(login) | {
        "name": name,
        "from_file": name in site.config.cameras,
        "url": url,
        "fps": config.fps,
        "patience": config.patience,
        "fingerprint": config.fingerprint,
        "revision": revision_of(site.plan.setup.of(name).settings),
    }


def _sink(site: Site, key: str, config: MqttConfig | WebhookConfig) -> dict[str, Any]:
    stored = None if key in file_sinks(site.config) else site.plan.setup.sinks.get(key)
    running = site.cameras.sinks.plans.get(key)
    counts = running.sink.counts() if running else Counts()
    login = stored or (config if isinstance(config, MqttConfig) else None)
    address = sink_address(config.url)
    if login:
        address = sink_address(config.url, login.username, login.password)
    return _login_fields(address.login) | {
        "key": key,
        "kind": kind_of(key),
        "name": key.removeprefix(WEBHOOK),
        "from_file": stored is None,
        "url": address.shown if isinstance(config, MqttConfig) else str(address),
        "pictures": isinstance(config, MqttConfig) and config.pictures,
        "revision": revision_of(stored),
        "connected": counts.connected,
        "waiting": counts.waiting,
    }


def _login_fields(login: tuple[str, str] | None) -> dict[str, Any]:
    username, password = login or ("", "")
    return {"username": username or None, "has_password": bool(password)}

"""The routes by which the page draws regions, and undoes what was destroyed."""

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from edgeinfer.daemon.api.replies import json_reply
from edgeinfer.daemon.editing import regions
from edgeinfer.daemon.page.requests import read
from edgeinfer.daemon.settings import Job, RegionSettings
from edgeinfer.daemon.site import Site
from edgeinfer.pipeline.spec import Edges


class _NewRegion(msgspec.Struct, kw_only=True):
    camera: str
    name: str
    box: Edges
    job: Job
    model: str | None = None
    finder: str | None = None
    on: str | None = None

    @property
    def settings(self) -> RegionSettings:
        return RegionSettings(self.box, self.job, self.model, self.finder, self.on)


class _ChangedRegion(_NewRegion, kw_only=True):
    region: str
    revision: str


class _Region(msgspec.Struct):
    camera: str
    region: str
    revision: str


class _Whole(msgspec.Struct):
    camera: str
    watched: bool


class _Undo(msgspec.Struct):
    token: str


def routes(site: Site) -> list[Route]:
    async def add(request: Request) -> Response:
        asked = await read(request, _NewRegion)
        await regions.add_region(site, asked.camera, asked.name, asked.settings)
        return json_reply({"name": asked.name.strip()}, 201)

    async def change(request: Request) -> Response:
        asked = await read(request, _ChangedRegion)
        place = asked.camera, asked.region, asked.revision
        await regions.change_region(site, *place, asked.name, asked.settings)
        return json_reply({"name": asked.name.strip()})

    async def delete(request: Request) -> Response:
        asked = await read(request, _Region)
        token = await regions.delete_region(site, asked.camera, asked.region, asked.revision)
        return json_reply({"undo": token})

    async def whole(request: Request) -> Response:
        asked = await read(request, _Whole)
        await regions.watch_whole(site, asked.camera, asked.watched)
        return json_reply({})

    async def undo(request: Request) -> Response:
        await site.undo.undo((await read(request, _Undo)).token)
        return json_reply({})

    return [
        Route("/page/regions", add, methods=["POST"]),
        Route("/page/regions", change, methods=["PUT"]),
        Route("/page/regions", delete, methods=["DELETE"]),
        Route("/page/whole", whole, methods=["PUT"]),
        Route("/page/undo", undo, methods=["POST"]),
    ]

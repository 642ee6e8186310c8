"""The routes by which the page files examples and teaches."""

from contextlib import suppress

import msgspec
from anyio import to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from edgeinfer.daemon.api.replies import json_reply
from edgeinfer.daemon.examples import ExampleStore
from edgeinfer.daemon.history import History
from edgeinfer.daemon.page.requests import Name, read, runner_of
from edgeinfer.daemon.page.views import region_view, visitor_view
from edgeinfer.daemon.site import Site
from edgeinfer.daemon.state import Place
from edgeinfer.daemon.teaching import Teacher
from edgeinfer.vision.jpeg import to_jpeg
from edgeinfer.vision.labels import labels_from

FEWEST_EXAMPLES = 5  # as `teach` asks, which is too heavy to import for that
_LARGEST = 640, 640  # of an example
_UNCHANGING = {"Cache-Control": "private, max-age=86400, immutable"}


class _Place(msgspec.Struct):
    camera: str
    region: str

    @property
    def place(self) -> Place:
        return Place(self.camera, self.region)


class _NewExample(_Place):
    label: Name


class _Example(_Place):
    id: str


def routes(site: Site, history: History) -> list[Route]:
    page = _Page(site)
    return [
        Route("/page/examples", page.example),
        Route("/page/examples", page.add_example, methods=["POST"]),
        Route("/page/examples", page.remove_example, methods=["DELETE"]),
        Route("/page/model", page.teach, methods=["POST"]),
        Route("/page/model", page.undo, methods=["DELETE"]),
    ]


class _Page:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._examples = ExampleStore(site)
        self._teacher = Teacher(site, self._examples)

    async def example(self, request: Request) -> Response:
        asked = await read(request, _Example)
        region = self._examples.region(asked.place)
        if region:
            with suppress(OSError):
                jpeg = await to_thread.run_sync(self._examples.path(region, asked.id).read_bytes)
                return Response(jpeg, headers=_UNCHANGING, media_type="image/jpeg")
        raise HTTPException(404, "no such example")

    async def add_example(self, request: Request) -> Response:
        asked = await read(request, _NewExample)
        camera = runner_of(self._site, asked.camera)
        [label] = labels_from([asked.label])
        if camera.state in ("off", "offline"):  # its last picture may show another class
            raise HTTPException(409, f"{camera.name} is {camera.state}, so it has no view to add")
        frame = region_view(self._site, camera.name, asked.region)
        box = self._site.plan.cameras[camera.name].boxes[asked.region]
        if camera.plan.has_visits(asked.region):
            crop = visitor_view(self._site, camera.name, asked.region)
            if crop is None:
                raise HTTPException(
                    409, "nothing is found there now; add a view while a visitor has a box"
                )
            frame = crop
        jpeg = await to_thread.run_sync(to_jpeg, frame, _LARGEST, 92)
        example = await self._examples.add(asked.place, box, label, jpeg)
        return json_reply({"id": example}, 201)

    async def remove_example(self, request: Request) -> Response:
        asked = await read(request, _Example)
        await self._examples.remove(asked.place, asked.id)
        return Response(status_code=204)

    async def teach(self, request: Request) -> Response:
        asked = await read(request, _Place)
        runner_of(self._site, asked.camera)
        return json_reply(await self._teacher.teach(asked.place))

    async def undo(self, request: Request) -> Response:
        """It also serves for a camera that has left the config."""
        asked = await read(request, _Place)
        await self._teacher.undo(asked.place)
        return Response(status_code=204)

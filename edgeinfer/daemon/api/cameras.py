"""What the cameras see and say, and their switches."""

import json
import math
from collections.abc import AsyncIterator
from contextlib import suppress
from email.utils import formatdate

import anyio
import anyio.to_thread
import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from edgeinfer.daemon.api.limits import EVENT_STREAMS, Claim, busy, read_body
from edgeinfer.daemon.api.replies import json_reply, whole_number
from edgeinfer.daemon.runner import CameraRunner, News
from edgeinfer.daemon.site import Site
from edgeinfer.errors import suggestion
from edgeinfer.events import Event, Status
from edgeinfer.findings import Visit
from edgeinfer.sinks.records import record
from edgeinfer.vision import Prediction
from edgeinfer.vision.jpeg import to_jpeg

_TYPES = {Prediction: "result", Event: "event", Visit: "visit", Status: "status"}
_RESULT_BACKLOG, _BACKLOG = 128, 1024
_HEARTBEAT = 15.0  # seconds; it keeps proxies from closing the stream, and finds dead clients


class CameraRoutes:
    def __init__(self, site: Site) -> None:
        self.streams: set[_EventStream] = set()
        self._site = site
        self._encoders = anyio.CapacityLimiter(1)  # previews must leave the cameras their cores

    async def frame(self, request: Request) -> Response:
        camera = self._camera(request.path_params["name"])
        width = whole_number(request.query_params, "width")
        async with self._encoders:
            frame = camera.picture
            if frame is None:
                raise HTTPException(404, f"{camera.name} has no frame; it is {camera.state}")
            content = await anyio.to_thread.run_sync(to_jpeg, frame, (width or math.inf, math.inf))
        Claim.of(request).add(len(content))
        headers = {"Last-Modified": formatdate(frame.captured_at, usegmt=True)}
        return Response(content, headers=headers, media_type="image/jpeg")

    async def switch(self, request: Request) -> Response:
        try:
            enabled = msgspec.json.decode(await read_body(request), type=bool)
        except msgspec.DecodeError:
            raise HTTPException(400, "the body must be true or false") from None
        self._site.check_unlocked()
        await self._site.set_enabled(self._camera(request.path_params["name"]).name, enabled)
        return json_reply(enabled)

    async def events(self, request: Request) -> Response:
        query = request.query_params
        types = {kind for kinds in query.getlist("type") for kind in kinds.split(",")}
        for kind in types.difference(_TYPES.values()):
            raise HTTPException(400, f"no type {kind!r}; {suggestion(kind, _TYPES.values())}")
        cameras = {self._camera(name).name for name in query.getlist("camera")}
        if len(self.streams) >= EVENT_STREAMS:
            raise busy(f"{EVENT_STREAMS} event streams are open")
        return _EventStream(self._site, self.streams, types, cameras, set(query.getlist("region")))

    def _camera(self, name: str) -> CameraRunner:
        cameras = self._site.cameras.runners
        if name not in cameras:
            hint = suggestion(name[:200], cameras) if cameras else "there are none"
            raise HTTPException(404, f"no camera {name[:200]!r}; {hint}")
        return cameras[name]


class _EventStream(StreamingResponse):
    """A reader that falls behind misses results. One that would miss anything else is cut off.

    sse-starlette would save the few lines that format events, but importing it patches uvicorn.
    """

    def __init__(
        self,
        site: Site,
        streams: set["_EventStream"],
        types: set[str],
        cameras: set[str],
        regions: set[str],
    ) -> None:
        super().__init__(self._lines(), 200, {"X-Accel-Buffering": "no"}, "text/event-stream")
        self._site = site
        self._streams = streams
        self._types = types
        self._cameras = cameras
        self._regions = regions
        self._inlet, self._outlet = anyio.create_memory_object_stream[bytes](_BACKLOG)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._streams.add(self)
        self._site.cameras.listeners.append(self._hear)
        try:
            with self._inlet, self._outlet:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._beat)
                    await super().__call__(scope, receive, send)
                    tasks.cancel_scope.cancel()
        finally:
            self._site.cameras.listeners.remove(self._hear)
            self._streams.remove(self)

    async def _lines(self) -> AsyncIterator[bytes]:
        yield b"retry: 2000\n\n"
        async for lines in self._outlet:
            yield lines

    async def _beat(self) -> None:
        while not self._site.stopping.is_set():
            with anyio.move_on_after(_HEARTBEAT):
                await self._site.stopping.wait()
            self._put(b":\n\n")
        self._inlet.close()

    def _hear(self, camera: str, news: News) -> None:
        kind = next(name for cls, name in _TYPES.items() if isinstance(news, cls))
        if self._types and kind not in self._types:
            return
        if self._cameras and camera not in self._cameras:
            return
        if self._regions and not isinstance(news, Status) and news.region not in self._regions:
            return
        if kind != "result" or self._outlet.statistics().current_buffer_used < _RESULT_BACKLOG:
            data = json.dumps(record(news) | {"camera": camera})
            self._put(f"event: {kind}\ndata: {data}\n\n".encode())

    def _put(self, lines: bytes) -> None:
        with suppress(anyio.ClosedResourceError):
            try:
                self._inlet.send_nowait(lines)
            except anyio.WouldBlock:
                self._inlet.close()

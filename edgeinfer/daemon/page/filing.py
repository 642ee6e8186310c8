"""The routes that file an example: from the live view, the queue, the history or an upload."""

import hashlib
import time
from dataclasses import replace
from typing import Any, Literal

import anyio
from anyio import CapacityLimiter, to_thread
from starlette.requests import Request
from starlette.responses import Response

from edgeinfer.daemon.api.images import count_pixels
from edgeinfer.daemon.api.limits import read_body
from edgeinfer.daemon.api.replies import json_reply
from edgeinfer.daemon.examples import (
    Example,
    ExampleStore,
    example_id,
    example_jpeg,
    frame_id,
    require_class,
)
from edgeinfer.daemon.history import History
from edgeinfer.daemon.page.requests import convert, read, runner_of
from edgeinfer.daemon.page.teaching_requests import (
    AboutClass,
    checked_label,
    read_picture,
)
from edgeinfer.daemon.page.views import region_view, visitor_view
from edgeinfer.daemon.refusals import ConflictError, GoneError
from edgeinfer.daemon.review import ReviewQueue
from edgeinfer.daemon.site import Site
from edgeinfer.daemon.state import Place
from edgeinfer.errors import ConfigError
from edgeinfer.vision import Box, Frame

_NEXT_FRAME_SECONDS = 2.0
_OTHER_SHAPE = 1.05  # the ratio of two aspect ratios


class _NewExample(AboutClass):
    """Of the live view, unless one of these is given."""

    moment: str | None = None  # in the review queue
    event: str | None = None  # in the history
    is_known: bool = False  # the class is one that the page shows, and must not be made anew


class _Upload(AboutClass):
    name: str
    shows: Literal["whole", "crop"]


class FilingRoutes:
    def __init__(
        self, site: Site, examples: ExampleStore, queue: ReviewQueue, history: History
    ) -> None:
        self._site = site
        self._examples = examples
        self._queue = queue
        self._history = history
        self._encoder = CapacityLimiter(1)

    async def add(self, request: Request) -> Response:
        asked = await read(request, _NewExample)
        if asked.is_known:
            require_class(self._examples.region(asked.place), asked.label)
        label = self._label(asked)
        if asked.moment is not None:
            moment = self._queue.find(asked.place, asked.moment)
            jpeg = await read_picture(self._queue.path(moment), "moment")
            example = Example(moment.example, jpeg, moment.box)
        elif asked.event is not None:
            frame = await self._history.example(asked.event)
            if frame is None:
                raise GoneError("the history no longer has that picture")
            example = Example(example_id(asked.event), await self._encode(frame))
        else:
            example = await self._live_example(asked.place, label)
        return await self._file(asked.place, label, example)

    async def upload(self, request: Request) -> Response:
        """The body is the picture. Nothing in it tells whether it is cut, so `shows` does."""
        asked: _Upload = convert(dict(request.query_params), _Upload)
        label = self._label(asked)
        camera = self._site.plan.cameras[asked.camera]
        box = camera.boxes[asked.region] if asked.shows == "whole" else None
        if box and camera.has_visits(asked.region):
            raise ConfigError("a visitor is taught from a picture that is cut to it")
        live = runner_of(self._site, asked.camera).picture
        content = await read_body(request)

        def prepare() -> tuple[Example, bool]:
            frame = Frame.of(content, asked.name[:200])
            count_pixels(frame, content)  # which refuses too many
            id = example_id(hashlib.sha256(content).hexdigest(), box)
            is_odd = bool(box and live and _differ_in_shape(frame, live))
            jpeg = example_jpeg(replace(frame, box=Box(*box) if box else None))
            return Example(id, jpeg, box), is_odd

        example, is_odd = await to_thread.run_sync(prepare, limiter=self._encoder)
        return await self._file(asked.place, label, example, has_other_shape=is_odd)

    async def _file(self, place: Place, label: str, example: Example, **more: Any) -> Response:
        filing = await self._examples.add(place, label, example)
        fields = {"id": example.id, "label": label} | filing._asdict() | more
        return json_reply(fields, 200 if filing.was else 201)

    def _label(self, asked: AboutClass) -> str:
        """A class that is typed with other capitals is the same class."""
        classes = self._examples.region(asked.place).classes
        if asked.label in classes:
            return asked.label
        label = checked_label(asked.label)
        spellings = {known.casefold(): known for known in classes}
        return spellings.get(label.casefold(), label)

    async def _live_example(self, place: Place, label: str) -> Example:
        """Whoever taps faster than the camera sends wants its next frame."""
        filed = self._examples.region(place).classes.get(label, ())
        camera = self._site.plan.cameras[place.camera]
        id, frame = self._live_view(place)
        with anyio.move_on_after(0 if camera.is_folder else _NEXT_FRAME_SECONDS):
            while id in filed:
                await anyio.sleep(0.05)
                id, frame = self._live_view(place)
        return Example(id, await self._encode(frame), camera.boxes[place.region])

    def _live_view(self, place: Place) -> tuple[str, Frame]:
        """What the region's classifier would get now, after the id that it has as an example."""
        camera = runner_of(self._site, place.camera)
        if camera.state != "online":  # its last picture may show another class
            raise ConflictError(f"{camera.name} is {camera.state}, so it has no view to add")
        frame = region_view(self._site, *place)
        if time.monotonic() > frame.origin.valid_until:
            raise ConflictError(f"the last picture of {camera.name} is too old to be added")
        if camera.plan.has_visits(place.region):
            visitor = visitor_view(self._site, *place)
            if visitor is None:
                raise ConflictError(
                    "nothing is found there now; add a view while a visitor has a box"
                )
            frame = visitor
        event = camera.event_of(place.region)
        box = self._site.plan.cameras[place.camera].boxes[place.region]
        return frame_id(self._examples.region(place), frame, box, event), frame

    async def _encode(self, frame: Frame) -> bytes:
        return await to_thread.run_sync(example_jpeg, frame, limiter=self._encoder)


def _differ_in_shape(frame: Frame, other: Frame) -> bool:
    ratios = [
        width / height for width, height in (frame.picture.size, other.compact().picture.size)
    ]
    return max(ratios) / min(ratios) > _OTHER_SHAPE

"""The routes by which the page files examples, changes classes and teaches."""

import hashlib
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import anyio
import msgspec
from anyio import CapacityLimiter, to_thread
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from edgeinfer.daemon.api.images import count_pixels
from edgeinfer.daemon.api.limits import read_body
from edgeinfer.daemon.api.replies import json_reply
from edgeinfer.daemon.editing.choices import checked_name
from edgeinfer.daemon.examples import Example, ExampleStore, example_id, example_jpeg, moment_of
from edgeinfer.daemon.history import History
from edgeinfer.daemon.page.requests import convert, read, runner_of
from edgeinfer.daemon.page.views import region_view, visitor_view
from edgeinfer.daemon.refusals import ConflictError, GoneError
from edgeinfer.daemon.review import Moment, ReviewQueue
from edgeinfer.daemon.site import Site
from edgeinfer.daemon.state import Place
from edgeinfer.daemon.teaching import Teacher
from edgeinfer.errors import ConfigError
from edgeinfer.events import UNKNOWN
from edgeinfer.vision import Box, Frame
from edgeinfer.vision.labels import labels_from

FEWEST_EXAMPLES = 5  # as `teach` asks, which is too heavy to import for that
_NEXT_FRAME_SECONDS = 2.0
_OTHER_SHAPE = 1.05  # the ratio of two aspect ratios
_UNCHANGING = {"Cache-Control": "private, max-age=86400, immutable"}


class _Place(msgspec.Struct):
    camera: str
    region: str

    @property
    def place(self) -> Place:
        return Place(self.camera, self.region)


class _Item(_Place):
    id: str


class _Class(_Place):
    label: str


class _NewExample(_Class):
    """Of the live view, unless one of these is given."""

    moment: str | None = None  # in the review queue
    event: str | None = None  # in the history


class _Upload(_Class):
    name: str
    shows: Literal["whole", "crop"]


class _Rename(_Class):
    name: str
    merge: bool = False


class _Dismissal(_Place):
    ids: list[str]


def routes(site: Site, history: History) -> list[Route]:
    examples = ExampleStore(site)
    queue = ReviewQueue(site)
    filing = _Filing(site, examples, queue, history)
    teacher = Teacher(site, examples)
    teaching = _Teaching(site, examples, queue, teacher)
    review = _Review(site, queue, teacher)
    return [
        Route("/page/teaching", teaching.describe),
        Route("/page/examples", teaching.picture),
        Route("/page/examples", filing.add, methods=["POST"]),
        Route("/page/examples", teaching.remove_example, methods=["DELETE"]),
        Route("/page/uploads", filing.upload, methods=["POST"]),
        Route("/page/classes", teaching.rename_class, methods=["PUT"]),
        Route("/page/classes", teaching.delete_class, methods=["DELETE"]),
        Route("/page/model", teaching.teach, methods=["POST"]),
        Route("/page/model", teaching.restore, methods=["PUT"]),
        Route("/page/model", teaching.undo, methods=["DELETE"]),
        Route("/page/review", review.describe),
        Route("/page/review", review.dismiss, methods=["DELETE"]),
        Route("/page/review/picture", review.picture),
    ]


class _Teaching:
    def __init__(
        self, site: Site, examples: ExampleStore, queue: ReviewQueue, teacher: Teacher
    ) -> None:
        self._site = site
        self._examples = examples
        self._queue = queue
        self._teacher = teacher

    async def describe(self, request: Request) -> Response:
        place = (await read(request, _Place)).place
        region = self._examples.region(place)
        camera = self._site.plan.cameras[place.camera]
        on, next_on = self._teacher.sensor_labels(place)
        report = region.taught.report if region.taught else None
        return json_reply(
            {
                "classes": [
                    {"label": label, "examples": ids} for label, ids in region.classes.items()
                ],
                "fewest": FEWEST_EXAMPLES,
                "has_visits": camera.has_visits(place.region),
                "is_whole": camera.boxes[place.region] == (0, 0, 1, 1),
                "has_new_box": bool(region.classes) and region.box != camera.boxes[place.region],
                "on": on,
                "next_on": next_on,
                "taught": region.taught is not None,
                "report": report and {key: report[key] for key in report.keys() - {"held_out"}},
                "outdated": self._teacher.outdated(place),
                "previous": region.previous and region.previous.model,
                "teaching": self._teacher.busy_with == place,
                "waiting": len(self._queue.waiting(place)),
            }
        )

    async def picture(self, request: Request) -> Response:
        asked = await read(request, _Item)
        path = self._examples.path(self._examples.region(asked.place), asked.id)
        jpeg = await _read_picture(path, "example")
        return Response(jpeg, headers=_UNCHANGING, media_type="image/jpeg")

    async def remove_example(self, request: Request) -> Response:
        asked = await read(request, _Item)
        return json_reply({"undo": await self._examples.remove(asked.place, asked.id)})

    async def rename_class(self, request: Request) -> Response:
        asked = await read(request, _Rename)
        name = asked.name if asked.merge else _checked_label(asked.name)
        token = await self._examples.rename_class(asked.place, asked.label, name, merge=asked.merge)
        return json_reply({"name": name, "undo": token})

    async def delete_class(self, request: Request) -> Response:
        asked = await read(request, _Class)
        return json_reply({"undo": await self._examples.delete_class(asked.place, asked.label)})

    async def teach(self, request: Request) -> Response:
        return json_reply(await self._teacher.teach((await read(request, _Place)).place))

    async def restore(self, request: Request) -> Response:
        asked = await read(request, _Item)
        return json_reply({"undo": await self._teacher.restore(asked.place, asked.id)})

    async def undo(self, request: Request) -> Response:
        """It also serves for a camera that has left the config."""
        return json_reply({"undo": await self._teacher.undo((await read(request, _Place)).place)})


class _Filing:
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
        label = self._label(asked)
        if asked.moment is not None:
            moment = _find_moment(self._queue, asked.place, asked.moment)
            jpeg = await _read_picture(self._queue.path(moment), "moment")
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

    def _label(self, asked: _Class) -> str:
        classes = self._examples.region(asked.place).classes
        return asked.label if asked.label in classes else _checked_label(asked.label)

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
        if event and (event.captured_at, event.number) == (frame.captured_at, frame.number):
            return example_id(event.id), frame  # as the history has it
        box = self._site.plan.cameras[place.camera].boxes[place.region]
        return example_id(moment_of(frame), box), frame

    async def _encode(self, frame: Frame) -> bytes:
        return await to_thread.run_sync(example_jpeg, frame, limiter=self._encoder)


class _Review:
    def __init__(self, site: Site, queue: ReviewQueue, teacher: Teacher) -> None:
        self._site = site
        self._teacher = teacher
        self._queue = queue

    async def describe(self, _: Request) -> Response:
        """Each taught region, with the moments that wait."""
        places = [
            Place(name, region)
            for name, camera in self._site.plan.cameras.items()
            for region in self._site.state.of(name).taught
            if camera.is_teachable(region)
        ]
        return json_reply([self._describe(place) for place in places])

    async def picture(self, request: Request) -> Response:
        asked = await read(request, _Item)
        moment = _find_moment(self._queue, asked.place, asked.id)
        jpeg = await _read_picture(self._queue.path(moment), "moment")
        return Response(jpeg, headers=_UNCHANGING, media_type="image/jpeg")

    async def dismiss(self, request: Request) -> Response:
        asked = await read(request, _Dismissal)
        moments = [one for one in self._queue.waiting(asked.place) if one.example in asked.ids]
        await self._queue.set_dismissed(moments, True)
        token = self._site.undo.offer(lambda: self._queue.set_dismissed(moments, False))
        return json_reply({"dismissed": len(moments), "undo": token})

    def _describe(self, place: Place) -> dict[str, Any]:
        region = self._site.state.of(place.camera).regions[place.region]
        moments = [
            {"id": one.example, "time": one.time, "guess": one.guess, "score": one.score}
            for one in self._queue.waiting(place)
        ]
        return place._asdict() | {
            "classes": list(region.classes),
            "is_outdated": bool(self._teacher.outdated(place)),
            "moments": moments,
        }


def _checked_label(text: str) -> str:
    [label] = labels_from([checked_name(text, "class")])
    if label.casefold() == UNKNOWN:
        raise ConfigError(
            f"{UNKNOWN!r} is what a region says when no class fits; choose another name"
        )
    return label


def _find_moment(queue: ReviewQueue, place: Place, id: str) -> Moment:
    for moment in queue.of(place):
        if moment.example == id:
            return moment
    raise GoneError("that moment is no longer in the queue")


async def _read_picture(path: Path, what: str) -> bytes:
    with suppress(OSError):
        return await to_thread.run_sync(path.read_bytes)
    raise GoneError(f"no such {what}")


def _differ_in_shape(frame: Frame, other: Frame) -> bool:
    ratios = [
        width / height for width, height in (frame.picture.size, other.compact().picture.size)
    ]
    return max(ratios) / min(ratios) > _OTHER_SHAPE

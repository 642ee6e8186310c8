"""The routes by which the page files examples, changes classes and teaches."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from edgeinfer.daemon.api.replies import json_reply
from edgeinfer.daemon.examples import ExampleStore
from edgeinfer.daemon.history import History
from edgeinfer.daemon.page.filing import FilingRoutes
from edgeinfer.daemon.page.requests import read
from edgeinfer.daemon.page.review import ReviewRoutes
from edgeinfer.daemon.page.teaching_requests import (
    AboutClass,
    AboutItem,
    AboutRegion,
    checked_label,
    picture_reply,
)
from edgeinfer.daemon.review import ReviewQueue
from edgeinfer.daemon.site import Site
from edgeinfer.daemon.state import RegionState
from edgeinfer.daemon.teaching import Teacher

FEWEST_EXAMPLES = 5  # as `teach` asks, which is too heavy to import for that


class _Rename(AboutClass):
    name: str
    merge: bool = False


def routes(site: Site, history: History) -> list[Route]:
    examples = ExampleStore(site)
    queue = ReviewQueue(site)
    filing = FilingRoutes(site, examples, queue, history)
    teacher = Teacher(site, examples)
    teaching = TeachingRoutes(site, examples, queue, teacher)
    review = ReviewRoutes(site, queue, teacher)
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


class TeachingRoutes:
    def __init__(
        self, site: Site, examples: ExampleStore, queue: ReviewQueue, teacher: Teacher
    ) -> None:
        self._site = site
        self._examples = examples
        self._queue = queue
        self._teacher = teacher

    async def describe(self, request: Request) -> Response:
        place = (await read(request, AboutRegion)).place
        region = self._examples.region(place)
        camera = self._site.plan.cameras[place.camera]
        on, next_on = self._teacher.sensor_labels(place)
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
                "report": _report_of(region),
                "outdated": self._teacher.outdated(place),
                "previous": region.previous and region.previous.model,
                "teaching": self._teacher.busy_with == place,
                "waiting": len(self._queue.waiting(place)),
            }
        )

    async def picture(self, request: Request) -> Response:
        asked = await read(request, AboutItem)
        path = self._examples.path(self._examples.region(asked.place), asked.id)
        return await picture_reply(path, "example")

    async def remove_example(self, request: Request) -> Response:
        asked = await read(request, AboutItem)
        return json_reply({"undo": await self._examples.remove(asked.place, asked.id)})

    async def rename_class(self, request: Request) -> Response:
        asked = await read(request, _Rename)
        name = asked.name if asked.merge else checked_label(asked.name)
        token = await self._examples.rename_class(asked.place, asked.label, name, merge=asked.merge)
        return json_reply({"name": name, "undo": token})

    async def delete_class(self, request: Request) -> Response:
        asked = await read(request, AboutClass)
        return json_reply({"undo": await self._examples.delete_class(asked.place, asked.label)})

    async def teach(self, request: Request) -> Response:
        return json_reply(await self._teacher.teach((await read(request, AboutRegion)).place))

    async def restore(self, request: Request) -> Response:
        asked = await read(request, AboutItem)
        return json_reply({"undo": await self._teacher.restore(asked.place, asked.id)})

    async def undo(self, request: Request) -> Response:
        """It also serves for a camera that has left the config."""
        return json_reply(
            {"undo": await self._teacher.undo((await read(request, AboutRegion)).place)}
        )


def _report_of(region: RegionState) -> dict[str, Any] | None:
    if region.taught is None or region.taught.report is None:
        return None
    report = region.taught.report | {"held_out": None}  # which is long, and not shown
    comparison = report.get("comparison")
    previous = region.previous and region.previous.model
    if comparison and comparison["with"] != previous:  # as after a restore
        report["comparison"] = None
    return report

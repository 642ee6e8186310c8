"""The routes of the review queue."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from edgeinfer.daemon.api.replies import json_reply
from edgeinfer.daemon.page.requests import read
from edgeinfer.daemon.page.teaching_requests import AboutItem, AboutRegion, picture_reply
from edgeinfer.daemon.review import ReviewQueue
from edgeinfer.daemon.site import Site
from edgeinfer.daemon.state import Place
from edgeinfer.daemon.teaching import Teacher


class _Dismissal(AboutRegion):
    ids: list[str]


class ReviewRoutes:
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
        asked = await read(request, AboutItem)
        moment = self._queue.find(asked.place, asked.id)
        return await picture_reply(self._queue.path(moment), "moment")

    async def dismiss(self, request: Request) -> Response:
        asked = await read(request, _Dismissal)
        moments = [one for one in self._queue.waiting(asked.place) if one.example in asked.ids]
        await self._queue.set_dismissed(moments, True)
        token = self._site.undo.offer(lambda: self._queue.set_dismissed(moments, False))
        return json_reply({"dismissed": len(moments), "undo": token})

    def _describe(self, place: Place) -> dict[str, Any]:
        region = self._site.state.of(place.camera).regions[place.region]
        moments = [
            {
                "id": one.example,
                "time": one.time,
                "guess": one.guess,
                "score": one.score,
                "light": sum(one.sketch) / len(one.sketch),
            }
            for one in self._queue.waiting(place)
        ]
        on, next_on = self._teacher.sensor_labels(place)
        return place._asdict() | {
            "classes": list(region.classes),
            "is_outdated": bool(self._teacher.outdated(place)),
            "ends_sensor": on is not None and next_on is None,
            "moments": moments,
        }

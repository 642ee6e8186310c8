"""What the history's screen needs beside the public `/v1/history`."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from edgeinfer.daemon.api.history import filter_of
from edgeinfer.daemon.api.replies import json_reply
from edgeinfer.daemon.history import History
from edgeinfer.daemon.history.entries import now
from edgeinfer.daemon.site import Site

_LONGEST_DAY = 50 * 3600 * 1000  # a zone that crosses the date line has one of 48 hours


def routes(site: Site, history: History) -> list[Route]:
    async def places(_: Request) -> Response:
        """What there is to filter by."""
        return json_reply({"places": await history.places(), "days": site.config.history.days})

    async def day(request: Request) -> Response:
        """The browser says when the day begins and ends, since it knows the reader's zone."""
        filter = filter_of(request)
        if not 0 < filter.before.time - filter.after <= _LONGEST_DAY:
            raise HTTPException(400, "after and before must be the start and the end of a day")
        rows = await history.timeline(filter)
        return json_reply({"rows": rows, "counts": await history.counts(filter), "now": now()})

    return [Route("/page/history/places", places), Route("/page/history/day", day)]

"""The routes of the page's history."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from edgeinfer.daemon.api.replies import json_reply
from edgeinfer.daemon.history import History
from edgeinfer.daemon.site import Site


def routes(site: Site, history: History) -> list[Route]:
    async def events(_: Request) -> Response:
        return json_reply(history.records())

    async def snapshot(request: Request) -> Response:
        jpeg = history.snapshot(request.query_params.get("id", ""))
        if not jpeg:
            raise HTTPException(404, "that event has no snapshot any more")
        return Response(jpeg, media_type="image/jpeg")

    return [Route("/page/events", events), Route("/page/snapshot", snapshot)]
